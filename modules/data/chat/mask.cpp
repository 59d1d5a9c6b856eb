// Which of a conversation's tokens are trained.
module;
#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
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
  bool lacks_end = false;  ///< the template's usual one, so the token after it may be its end
};

Answer answer_in(std::string_view text, Range turn, const Endings& endings) {
  const std::string_view body = text.substr(turn.begin, turn.end - turn.begin);
  // The longer trailer first, since the other may be the end of it.
  for (const Ending* ending : {&endings.final, &endings.inner}) {
    if (ending->closer.empty() || !body.ends_with(ending->trailer)) continue;
    const std::string_view kept = body.substr(0, body.size() - ending->trailer.size());
    if (kept.ends_with(ending->closer)) return {{turn.begin, turn.begin + kept.size()}};
  }
  // A call of a tool may have an end of its own. Where no turn has one, white space is all there
  // is.
  if (!endings.inner.closer.empty()) turn.end = turn.begin + body.find_last_not_of(white_space) + 1;
  return {turn, true};
}

/// In the order of the messages. What lies between the parts of one is the result of a tool.
std::vector<Answer> answers_in(Layout& layout, const Conversation& conversation,
                               const Markup& markup, const Endings& endings) {
  const jinja::List& messages = conversation.messages;
  std::vector<Answer> answers;
  for (std::size_t at = conversation.context; at < messages.size(); ++at) {
    if (!is_trained(messages[at])) continue;
    const Turn turn = layout.turn_of(at);
    if (turn.begin == turn.end) continue;
    const bool opens = at == 0 || (at == 1 && messages[0]["role"] == "system");
    const std::size_t begin =
        start_of_answer(layout.text(), turn, layout.prompt_before(at), markup.header, opens);
    Answer answer = answer_in(layout.text(), {begin, turn.end}, endings);
    for (const Range& gap : turn.gaps) {
      answers.push_back({{answer.begin, std::min(gap.begin, answer.end)}});
      answer.begin = std::max(answer.begin, gap.end);
    }
    if (at + 1 < messages.size() && is_assistant(messages[at + 1])) {
      // If the template merges the next answer into this turn, that is refused, trained or not.
      layout.turn_of(at + 1);
      answer.lacks_end = false;
    }
    answers.push_back(answer);
  }
  return answers;
}

}  // namespace

ChatTokens encode(const Renderer& renderer, const Markup& markup, const Conversation& conversation,
                  const Tokenizer& tokenizer) {
  Layout layout(renderer, conversation.messages, markup.method);
  const Endings endings(markup, tokenizer);
  const std::vector<Answer> answers = answers_in(layout, conversation, markup, endings);

  ChatTokens tokens{ids_of(layout.text(), tokenizer)};
  tokens.trained.resize(tokens.ids.size());
  TokenOffsets offsets(layout.text(), tokens.ids, tokenizer);
  // Where no turn has an end of its own, it ends with the marker that opens the next, as in GLM.
  const auto stops = endings.inner.closer.empty() ? is_marker : ends_text;
  for (const Answer& answer : answers) {
    const std::size_t first = offsets.cut_at(answer.begin).ended;
    std::size_t last = answer.begin < answer.end ? offsets.cut_at(answer.end).begun : first;
    if (answer.lacks_end && last < tokens.ids.size() && stops(tokens.ids[last], tokenizer)) ++last;
    for (std::size_t at = first; at < last; ++at) tokens.trained[at] = true;
  }
  return tokens;
}

}  // namespace snug::data::chat
