module;
#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <format>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.datasets;

import :corpus;

namespace snug {
namespace {

using Paths = std::vector<std::filesystem::path>;

class RowsOfTexts final : public data::Dataset {
 public:
  RowsOfTexts(data::DatasetPtr texts, Index per_row)
      : texts_(std::move(texts)), per_row_(per_row) {}

  Index size() const override { return texts_->size() / per_row_; }
  void read(Index index, const TensorView& input, const TensorView& target) const override {
    for (Index place = 0; place < per_row_; ++place) {
      const Index text = index * per_row_ + place;
      const TensorView ids = input.row(place);
      texts_->read(text, ids, target);
      std::ranges::fill(
          std::span(ids.as<std::int32_t>(), ids.elements()).subspan(*texts_->length(text)),
          no_token);
    }
  }

 private:
  data::DatasetPtr texts_;
  Index per_row_;
};

/// A source's own keys come before what the model has learned.
data::TextOptions options_for(const config::Run& run, const config::Source& source) {
  const config::Transformer& model = *run.model.transformer();
  const config::Schema& schema = run.model.schema;
  const config::Columns& columns = source.columns;
  data::TextOptions options{
      .syntax = syntax_of(source),
      .encoding = source.encoding,
      .sequence = source.sequence.value_or(model.longest_text),
      .truncate = source.truncate,
      .vocabulary = model.vocabulary,
      .token_types = model.token_types,
      .text_columns = columns.texts.empty() ? schema.text_columns : columns.texts,
      .known_labels = schema.labels,
      .positions = model.positions};
  if (!schema.target.empty()) options.target = schema.target;
  if (!columns.targets.empty()) options.target = std::get<std::string>(columns.targets[0]);
  return options;
}

void tell_of(const data::Texts& texts, const std::string& name, Index sequence,
             const Notice& notice) {
  if (texts.truncated > 0)
    notice(std::format("{}: truncated {} to {} tokens", name,
                       data::counted(texts.truncated, "text"), sequence));
  if (texts.empty > 0) notice(name + " has " + data::counted(texts.empty, "empty text"));
}

}  // namespace

data::Texts texts_of(const config::Run& run, const config::Source& source,
                     const data::Tokenizer& tokenizer, const Notice& notice) {
  Omissions omissions;
  const Paths paths = paths_of(run, source, omissions);
  const data::TextOptions options = options_for(run, source);
  const bool embeds = run.model.has_task(config::ModelTask::Embed);
  data::Texts texts =
      (embeds ? data::open_text_pairs : data::open_labelled_texts)(paths, options, tokenizer);
  omissions.tell(notice);
  tell_of(texts, &source == &run.data.source ? "training data" : "validation data",
          options.sequence, notice);
  if (embeds) texts.dataset = std::make_shared<RowsOfTexts>(texts.dataset, texts.per_row);
  return texts;
}

data::Texts texts_to_predict(const config::Run& run, const std::filesystem::path& file,
                             const data::Tokenizer& tokenizer, const Notice& notice) {
  const bool embeds = run.model.has_task(config::ModelTask::Embed);
  config::Source source = run.data.source;
  source.paths = {file};
  source.truncate = true;
  if (embeds && source.columns.texts.size() > 1) source.columns.texts.clear();  // those of a pair
  const std::vector<std::string> columns = options_for(run, source).text_columns;
  const auto format = rows_format_of(file, columns, source.encoding);
  source.format = format.value_or(config::Source::Format::Text);
  if (embeds && columns.empty() &&
      task_of_rows(file, source.format, source.encoding, {}) == config::ModelTask::Embed)
    throw InputError(
        file.string() +
        " has pairs of texts; choose the column to embed, as in --set data.text=anchor");
  data::TextOptions options = options_for(run, source);
  // Training's limit was on its memory, and Transformers would know nothing of it.
  options.sequence = std::max(options.sequence, run.model.transformer()->longest_text);
  Omissions omissions;
  const std::vector<std::string> files = listed(source, {}, omissions);
  data::Texts texts = data::open_texts(Paths(files.begin(), files.end()), options, tokenizer);
  omissions.tell(notice);
  if (format && columns.empty()) notice("reading the column " + data::quote(texts.text_columns[0]));
  tell_of(texts, file.string(), options.sequence, notice);
  return texts;
}

data::TextSurvey survey_texts(const config::Run& run, const config::Schema& learned) {
  Omissions told_later;
  data::TextOptions options = options_for(run, run.data.source);
  options.known_labels.clear();
  const Paths paths = paths_of(run, run.data.source, told_later);
  data::TextOptions as_learned = options;
  if (options.text_columns.empty()) as_learned.text_columns = learned.text_columns;
  if (!options.target && !learned.target.empty()) as_learned.target = learned.target;
  try {
    return data::survey_labelled_texts(paths, as_learned);
  } catch (const InputError&) {  // these files have other columns
    if (learned.text_columns.empty()) throw;
    return data::survey_labelled_texts(paths, options);
  }
}

}  // namespace snug
