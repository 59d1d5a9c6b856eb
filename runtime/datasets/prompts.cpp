module;
#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

module snug.datasets;

import :corpus;

namespace snug {
namespace {

using config::PromptLayout;

/// None if the data is not there to tell.
std::optional<data::RowForm> first_form_of(const config::Run& run) try {
  const config::Source& source = run.data.source;
  Omissions untold;
  const std::vector<std::string> files = files_of(run, source, untold);
  if (files.empty()) return std::nullopt;
  return data::first_form(files[0], syntax_of(source), source.encoding);
} catch (const InputError&) {
  return std::nullopt;
}

bool may_wrap(const config::Run& run) {
  return run.data.chat != false &&
         has_chat_template(std::get<config::Transformer>(run.model.family));
}

PromptLayout layout_of_data(const config::Run& run) {
  if (!run.data.source.has_rows()) return PromptLayout::Plain;
  const auto form = run.data.source.paths.empty() ? std::nullopt : first_form_of(run);
  if (form == data::RowForm::Text) return PromptLayout::Plain;
  return form == data::RowForm::Alpaca && !may_wrap(run) ? PromptLayout::Alpaca
                                                         : PromptLayout::Template;
}

}  // namespace

data::RowOptions row_options(const config::Run& run, const config::Source& source,
                             const data::Tokenizer& tokenizer) {
  const auto& model = std::get<config::Transformer>(run.model.family);
  data::RowOptions options{.truncate = source.truncate,
                           .encoding = source.encoding,
                           .end = end_token_of(model, tokenizer),
                           .positions = model.positions,
                           .syntax = syntax_of(source),
                           .chat = run.data.chat};
  if (run.data.chat != false) options.chat_template = chat_template_of(model);
  if (options.chat_template && run.data.chat_time)
    options.chat_template = options.chat_template->at(
        std::chrono::local_seconds(std::chrono::seconds(*run.data.chat_time)));
  return options;
}

PromptLayout layout_of(const data::Rows& rows) {
  if (rows.is_chat) return PromptLayout::Template;
  return rows.form == data::RowForm::Alpaca ? PromptLayout::Alpaca : PromptLayout::Plain;
}

PromptLayout prompt_layout(const config::Run& run,
                           const std::optional<std::filesystem::path>& weights) {
  const auto learned = weights ? learned_layout(*weights) : std::nullopt;
  return prompt_layout(run, learned ? *learned : layout_of_data(run));
}

PromptLayout prompt_layout(const config::Run& run, PromptLayout learned) {
  if (run.data.chat == true) return PromptLayout::Template;
  return learned == PromptLayout::Template && !may_wrap(run) ? PromptLayout::Plain : learned;
}

}  // namespace snug
