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

data::RowSyntax syntax_of(const config::Source& source) {
  return {source.format == config::Source::Format::CsvRows, source.columns.separator};
}

std::optional<bool> by_data(const config::Run& run) try {
  const config::Source& source = run.data.source;
  if (source.paths.empty()) return std::nullopt;
  if (!source.has_rows()) return false;
  Omissions untold;
  const std::vector<std::string> files = files_of(run, source, untold);
  const auto form =
      files.empty() ? std::nullopt : data::first_form(files[0], syntax_of(source), source.encoding);
  return form ? std::optional(form != data::RowForm::Text) : std::nullopt;
} catch (const InputError&) {
  return std::nullopt;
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

bool wraps_prompts(const config::Run& run, const std::optional<std::filesystem::path>& weights) {
  const auto* model = std::get_if<config::Transformer>(&run.model.family);
  if (model == nullptr) return false;
  if (run.data.chat) return *run.data.chat;
  if (!has_chat_template(*model)) return false;
  if (const auto learned = weights ? learned_chat_of(*weights) : std::nullopt) return *learned;
  return by_data(run).value_or(run.data.source.has_rows());
}

}  // namespace snug
