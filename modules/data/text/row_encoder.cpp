module;
#include <algorithm>
#include <format>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.text;

import :cells;
import :conversation;
import :record;
import :row_encoder;

namespace snug::data {
namespace {

/// All of an Alpaca row before its output, for a model without a template.
std::string alpaca_prompt(const Conversation& conversation) {
  std::string prompt;
  for (const jinja::Value& message :
       std::span(conversation.messages).first(conversation.messages.size() - 1)) {
    const std::string& content = message["content"].string();
    prompt += message["role"].string() == "user" ? alpaca_turn(content) : content + "\n\n";
  }
  return prompt;
}

/// An answer that is only calls would train as an empty one, if the template does not print them.
void require_printed_calls(const Conversation& conversation, const ChatTemplate& chat) {
  for (const jinja::Value& message :
       std::span(conversation.messages).subspan(conversation.context)) {
    const jinja::Value& calls = message["tool_calls"];
    if (message["content"].is_true() || !calls.is_list() || calls.list().empty()) continue;
    const jinja::Value& call = calls.list()[0];
    const jinja::Value& name = call["function"].is_dict() ? call["function"]["name"] : call["name"];
    if (name.is_string() &&
        chat.render(conversation, false).find(name.string()) == std::string::npos)
      throw InputError(
          R"(an answer has only "tool_calls", which the model's chat template leaves out; write )"
          R"(the calls as its "content", or use a model whose template knows tools)");
    return;
  }
}

}  // namespace

RowEncoder::RowEncoder(const Tokenizer& tokenizer, const RowOptions& options, Index most_tokens)
    : tokenizer_(options.end ? tokenizer.with_end_token(*options.end) : tokenizer),
      options_(options),
      leading_(tokenizer.leading()),
      most_tokens_(most_tokens),
      encoder_(tokenizer, "the text", [this](Token token) {
        // The leading ids may be among the first, and are then dropped.
        if (open_.count++ < most_tokens_ + std::ssize(leading_)) open_.tokens.push_back(token);
        if (!tokenizer_.is_space(token)) open_.last = token;
        open_.very_last = token;
      }) {
  if (options.chat == true && !options.chat_template)
    throw InputError(
        "data.chat is true, but the model has no chat template; put a chat_template.jinja beside "
        "its tokenizer, or leave data.chat out");
}

TokenRow RowEncoder::encode(Record& record, RowForm form) {
  const bool is_conversation =
      form == RowForm::Messages || form == RowForm::ShareGpt ||
      (form == RowForm::Completion &&
       (record.has_messages(Key::Prompt) || record.has_messages(Key::Completion)));
  const bool has_template = options_.chat_template.has_value();
  const bool prefers_text = options_.chat == false || (is_conversation && !has_template);
  if (form == RowForm::Text || (prefers_text && record.has(Key::Text)))
    return plain(std::nullopt, record.text(Key::Text));

  if (is_conversation && options_.chat == false)
    throw InputError(
        "the row has messages, which need the chat template, but data.chat is false; set it to "
        "true");
  if (is_conversation && !has_template)
    throw InputError(
        "the row has messages, but the model has no chat template; use its instruct variant, put a "
        R"(chat_template.jinja beside its tokenizer, or give strings as "prompt" and "completion")");
  if (is_conversation) return through_template(conversation_of(record, form));

  if (wraps(record.text(form == RowForm::Alpaca ? Key::Instruction : Key::Prompt)))
    return wrapped(conversation_of(record, form));
  if (form == RowForm::Completion)
    return plain(record.text(Key::Prompt), record.text(Key::Completion));
  const Conversation turns = conversation_of(record, form);
  const std::string prompt =
      has_template ? turns.messages.end()[-2]["content"].string() : alpaca_prompt(turns);
  return plain(LongText{.rest = prompt}, record.text(Key::Output));
}

TokenRow RowEncoder::encode(const RowText& row) {
  if (!row.prompt) return plain(std::nullopt, {.rest = row.completion});
  const LongText prompt{.rest = *row.prompt};
  if (!wraps(prompt)) return plain(prompt, {.rest = row.completion});
  require_conversation_size(prompt.size() + std::ssize(row.completion));
  Conversation conversation;
  conversation.add("user", std::string(*row.prompt));
  conversation.add("assistant", std::string(row.completion));
  return wrapped(conversation);
}

bool RowEncoder::wraps(const LongText& prompt) const {
  if (!options_.chat_template) return false;
  return options_.chat == true ||
         !options_.chat_template->is_rendered(valid_utf8_start(prompt.first(largest_conversation)),
                                              tokenizer_);
}

TokenRow RowEncoder::wrapped(const Conversation& conversation) const try {
  return through_template(conversation);
} catch (const InputError& error) {
  throw InputError(
      std::format("{}; to train without the template, set data.chat to false", error.what()));
}

TokenRow RowEncoder::through_template(const Conversation& conversation) const {
  require_printed_calls(conversation, *options_.chat_template);
  TokenRow row{options_.chat_template->encode(conversation, tokenizer_)};
  row.count = std::ssize(row.ids);
  row.is_chat = true;
  if (!row.has_target()) throw InputError("the chat template leaves out the assistant's turns");
  return cut(std::move(row));
}

RowEncoder::Passage RowEncoder::passage_of(const LongText& text) {
  text.read([&](std::string_view part) { encoder_.write(part); });
  encoder_.finish();
  return std::exchange(open_, {});
}

TokenRow RowEncoder::plain(const std::optional<LongText>& prompt, const LongText& completion) {
  const Passage given = prompt ? passage_of(*prompt) : Passage();
  if (given.very_last) encoder_.follow(*given.very_last);
  const Passage wanted = passage_of(completion);
  TokenRow row{{given.tokens}};
  std::vector<Token>& ids = row.ids;
  ids.insert(ids.end(), wanted.tokens.begin(), wanted.tokens.end());
  const Index repeated = std::ranges::mismatch(ids, leading_).in1 - ids.begin();
  ids.insert(ids.begin() + repeated, leading_.begin() + repeated, leading_.end());
  const std::vector<Token> closing =
      tokenizer_.closing(wanted.last ? wanted.last : given.last, options_.end);
  ids.insert(ids.end(), closing.begin(), closing.end());

  const Index start = std::ssize(leading_);
  const Index untrained = prompt ? start + std::max<Index>(given.count - repeated, 0) : 0;
  row.trained.resize(std::min(untrained, std::ssize(ids)), false);
  row.trained.resize(ids.size(), true);
  row.count = start - repeated + given.count + wanted.count + std::ssize(closing);
  row.is_chat = prompt && options_.chat_template;
  return cut(std::move(row));
}

TokenRow RowEncoder::cut(TokenRow row) const {
  row.ids.resize(std::min(row.count, most_tokens_));
  row.trained.resize(row.ids.size());
  if (!row.ids.empty()) row.trained[0] = false;  // no position has it as its target
  return row;
}

}  // namespace snug::data
