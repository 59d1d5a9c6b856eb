module;
#include <algorithm>
#include <filesystem>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

module snug.snapshots;

namespace snug {
namespace {

/// Transformers batches a decoder's texts only if its config and its tokenizer pad alike.
void settle_padding(config::Transformer& model, const data::Tokenizer& tokenizer) {
  std::optional<data::Token> pad = end_token_of(model, tokenizer);
  for (const auto& [name, text] : data::special_tokens_of(model.tokenizer->parent_path()))
    for (data::Token id = 0;
         name == "pad_token" && id < std::min(tokenizer.size(), model.vocabulary); ++id)
      if (tokenizer.added_text(id) == text) pad = id;
  if (const auto text = pad ? tokenizer.added_text(*pad) : std::nullopt)
    config::set_pad_token(model, *pad, *text);
}

}  // namespace

data::Tokenizer tokenizer_of(const config::Transformer& model) {
  if (model.tokenizer) data::refuse_unconverted_tokenizer(model.tokenizer->parent_path());
  if (std::error_code absent;
      model.tokenizer && !std::filesystem::exists(*model.tokenizer, absent) &&
      !std::filesystem::exists(model.tokenizer->parent_path() / "vocab.txt", absent))
    throw InputError(std::format(
        R"({} does not exist, and text needs the tokenizer that the model was trained with; put it )"
        R"(there, or if the model learned from bytes, set model.config.snug_tokenizer to "bytes")",
        model.tokenizer->string()));
  auto tokenizer = model.tokenizer ? data::Tokenizer(*model.tokenizer) : data::Tokenizer();
  if (const auto end = end_token_of(model, tokenizer)) tokenizer = tokenizer.with_end_token(*end);
  for (const Index id : model.end_tokens)
    tokenizer = tokenizer.with_end_token(static_cast<data::Token>(id));
  return tokenizer;
}

bool has_chat_template(const config::Transformer& model) {
  return model.tokenizer && data::ChatTemplate::exists(model.tokenizer->parent_path());
}

std::optional<data::ChatTemplate> chat_template_of(const config::Transformer& model) {
  return model.tokenizer ? data::ChatTemplate::of(model.tokenizer->parent_path()) : std::nullopt;
}

std::optional<data::Token> end_token_of(const config::Transformer& model,
                                        const data::Tokenizer& tokenizer) {
  const std::optional<data::Token> eos = tokenizer.eos_token();
  if (eos && (!model.own_end_tokens || std::ranges::count(model.end_tokens, *eos) > 0)) return eos;
  if (model.end_tokens.empty()) return std::nullopt;
  return static_cast<data::Token>(model.end_tokens[0]);
}

std::map<std::string, std::string> rewritten_files(config::Transformer model,
                                                   const data::Tokenizer* tokenizer, bool is_fresh,
                                                   std::optional<config::PromptLayout> layout) {
  using enum config::PromptLayout;
  if (model.task != config::ModelTask::Language) {
    if (tokenizer && model.tokenizer && model.is_decoder()) settle_padding(model, *tokenizer);
    return std::move(model.rewritten);
  }
  if (layout)
    config::record_layout(model,
                          layout == Alpaca || has_chat_template(model) ? layout : std::nullopt);
  if (tokenizer != nullptr) {
    const std::optional<data::Token> end = end_token_of(model, *tokenizer);
    if (end && *end < model.vocabulary) config::add_end_token(model, *end);
    if (end && tokenizer->eos_token() && end != tokenizer->eos_token())
      config::set_eos_token(model, tokenizer->added_text(*end));
    const auto chat = layout == Template ? chat_template_of(model) : std::nullopt;
    if (const auto turn = chat ? chat->end_of_turn(*tokenizer) : std::nullopt;
        turn && *turn < model.vocabulary)
      config::add_end_token(model, *turn);
  } else if (is_fresh && model.vocabulary > 256) {
    config::omit_bytes_mark(model);  // it learns all it knows from ids that are not bytes
  }
  return std::move(model.rewritten);
}

}  // namespace snug
