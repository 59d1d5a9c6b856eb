// Which of a conversation's tokens are trained.
module;
#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.chat;

import :layout;
import :markup;
import :offsets;
import :templates;

namespace snug::data::chat {
namespace {

bool is_assistant(const jinja::Value& message) { return message["role"] == "assistant"; }

bool is_trained(const jinja::Value& message) {
  return is_assistant(message) && message["weight"] != 0 && message["train"] != false;
}

/// `prompt` is this conversation's generation prompt, and `header` the template's usual one. A turn
/// that `opens` the conversation may have a bos or a default system prompt before its header.
std::size_t start_of_answer(std::string_view text, Range turn, std::string_view prompt,
                            std::string_view header, bool opens) {
  if (opens && !trimmed(header).empty()) {
    const std::size_t found = text.substr(0, turn.end).find(trimmed(header), turn.begin);
    if (found != npos) turn.begin = found;
  }
  const std::size_t end = end_of_prompt(text, turn, prompt);
  return end > turn.begin ? end : end_of_prompt(text, turn, header);
}

/// The bytes of a turn that the model writes.
struct Answer : Range {
  bool is_closed = false;  ///< by the template's usual end
};

Answer answer_in(std::string_view text, Range turn, const Endings& endings) {
  const std::string_view body = text.substr(turn.begin, turn.end - turn.begin);
  // The longer trailer first, since the other may be the end of it.
  for (const Ending* ending : {&endings.final, &endings.inner}) {
    if (ending->closer.empty() || !body.ends_with(ending->trailer)) continue;
    const std::string_view kept = body.substr(0, body.size() - ending->trailer.size());
    if (kept.ends_with(ending->closer)) return {{turn.begin, turn.begin + kept.size()}, true};
  }
  // A call of a tool may have an end of its own. Where no turn has one, white space is all there
  // is.
  if (!endings.inner.closer.empty()) turn.end = turn.begin + body.find_last_not_of(white_space) + 1;
  return {turn, false};
}

class Mask {
 public:
  Mask(std::string_view text, const Tokenizer& tokenizer)
      : tokens_{ids_of(text, tokenizer)}, offsets_(text, tokens_.ids, tokenizer) {
    tokens_.trained.resize(tokens_.ids.size());
  }

  /// Marks each token that has any of these bytes.
  void train(std::size_t begin, std::size_t end) {
    if (begin >= end) return;
    const std::size_t first = offsets_.cut_at(begin).ended;
    const std::size_t last = offsets_.cut_at(end).begun;
    for (std::size_t at = first; at < last; ++at) tokens_.trained[at] = true;
  }

  /// Marks the token that starts at that byte, if it is `wanted`.
  void train_next(std::size_t offset, const auto& wanted) {
    const std::size_t next = offsets_.cut_at(offset).begun;
    if (next < tokens_.ids.size() && wanted(tokens_.ids[next])) tokens_.trained[next] = true;
  }

  ChatTokens take() && { return std::move(tokens_); }

 private:
  ChatTokens tokens_;
  TokenOffsets offsets_;
};

}  // namespace

ChatTokens encode(const Renderer& renderer, const Markup& markup, const Conversation& conversation,
                  const Tokenizer& tokenizer) {
  const jinja::List& messages = conversation.messages;
  Layout layout(renderer, messages, markup.method);
  const std::string& text = layout.text();
  const Endings endings(markup, tokenizer);
  // Without an end of its own, a turn ends with the marker that opens the next, as in GLM.
  const auto stops = [&](Token token) {
    return endings.inner.closer.empty() ? is_marker(token, tokenizer) : ends_text(token, tokenizer);
  };

  Mask mask(text, tokenizer);
  for (std::size_t at = conversation.context; at < messages.size(); ++at) {
    if (!is_trained(messages[at])) continue;
    const Turn turn = layout.turn_of(at);
    if (turn.begin == turn.end) continue;
    const bool opens = at == 0 || (at == 1 && messages[0]["role"] == "system");
    const std::size_t begin =
        start_of_answer(text, turn, layout.prompt_before(at), markup.header, opens);
    Answer answer = answer_in(text, {begin, turn.end}, endings);
    for (const Range& gap : turn.gaps) {
      mask.train(answer.begin, std::min(gap.begin, answer.end));
      answer.begin = std::max(answer.begin, gap.end);
    }
    mask.train(answer.begin, answer.end);
    const bool goes_on = at + 1 < messages.size() && is_assistant(messages[at + 1]);
    // If the template merges the next answer into this turn, that is refused, trained or not.
    if (goes_on) layout.turn_of(at + 1);
    if (!answer.is_closed && !goes_on) mask.train_next(answer.end, stops);
  }
  return std::move(mask).take();
}

}  // namespace snug::data::chat
