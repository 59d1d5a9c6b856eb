module;
#include <filesystem>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.datasets;

import snug.models;
import :corpus;

namespace snug {
namespace {

using Format = config::Source::Format;

data::Array array_in(const config::Source& source, const std::filesystem::path& path) {
  return source.format == Format::Npy ? data::open_npy(path) : data::open_idx(path);
}

const config::Transformer& transformer_in(const config::Run& run) {
  return std::get<config::Transformer>(run.model.family);
}

}  // namespace

Shape token_shape(const data::Array& tokens) {
  if (tokens.shape().rank() != 2 || tokens.shape()[1] == 0)
    throw InputError(tokens.name() + " has shape " + to_string(tokens.shape()) +
                     ", but a transformer needs token ids of shape [rows, length]");
  return {tokens.shape()[1]};
}

Shape input_shape(const config::Run& run, const config::Source& source,
                  std::optional<Index> longest) {
  if (const auto* model = std::get_if<config::Sequential>(&run.model.family)) return model->input;
  const config::Transformer& model = transformer_in(run);
  const bool is_array = source.format == Format::Npy || source.format == Format::Idx;
  if (is_array && model.image) return array_in(source, source.inputs).shape().without_front();
  if (is_array) return token_shape(array_in(source, source.inputs));
  if (model.image)
    return source.format == Format::Images ? image_transform_of(run.model).shape() : *model.image;
  const Index usual = source.format == Format::Jsonl ? model.positions : model.default_sequence;
  const Shape text{source.sequence.value_or(longest.value_or(usual))};
  const bool is_pair = source.format == Format::Synthetic && model.task == nn::ModelTask::Embed;
  return is_pair ? text.with_front(2) : text;
}

data::TableOptions table_options_of(const config::Source& source) {
  const config::Columns& columns = source.columns;
  return {.targets = columns.targets,
          .ignore = columns.ignore,
          .separator = columns.separator,
          .decimal = columns.decimal,
          .header = columns.header,
          .encoding = source.encoding};
}

Shape Sources::validation_shape() {
  return shape_of(run_.data.validation ? *run_.data.validation : run_.data.source);
}

Shape Sources::shape_of(const config::Source& source) {
  if (!source.has_rows()) return input_shape(run_, source);
  if (run_.model.has_task(nn::ModelTask::Language))
    return input_shape(run_, source, rows_of(source).longest);
  const data::Texts& texts = texts_in(source);
  const Shape text{&source == &run_.data.source ? source.sequence.value_or(texts.longest)
                                                : texts.longest};
  return texts.per_row > 1 ? text.with_front(texts.per_row) : text;
}

Datasets Sources::training(const data::SampleFormat& format, Scrutiny scrutiny) {
  const bool decides = !preparation();
  // Weights go on with what they have learned from, even if that looks like a mistake.
  const data::DatasetPtr all = run_.data.source.format == Format::Text
                                   ? open_text(run_.data.source, format, scrutiny != Scrutiny::Own)
                                   : open(run_.data.source, format, scrutiny);
  Holdout holdout = scrutiny <= Scrutiny::Shown
                        ? Holdout{{.split = split_of(run_, all->size())}}
                        : hold_out(run_, all, format, weights_, scrutiny == Scrutiny::Own);
  holdout.lineage.chat_time = training_rows().chat_time;
  const data::Split& split = holdout.lineage.split;
  if (split.held > 0 && split != split_of(run_, all->size()))
    notice_(std::format("holding out the {} samples that these weights have not seen", split.held));

  if (!preparation()) return {split.training(all), split.held_out(all), holdout};
  if (decides)
    decide_preparation(split.training(all), format);
  else if (run_.data.standardize == true && preparation()->scaling.empty())
    throw InputError("data.standardize is true, but the weights learned from the raw columns");
  const data::DatasetPtr ready = prepared(all);
  return {split.training(ready), split.held_out(ready), holdout};
}

void Sources::decide_preparation(const data::DatasetPtr& training,
                                 const data::SampleFormat& format) {
  weights_.preparation->learn_inputs(training, format, standardizes());
  if (!standardizes()) return;
  // Weights from elsewhere already give their outputs in some unit.
  if (run_.loss != config::Loss::Mse || !weights_.is_random) return;
  // A final activation was chosen for the targets' range, or at least for their sign.
  const nn::Layer* last = final_activation(run_.model);
  if (last && (last->type == "sigmoid" || last->type == "tanh")) return;
  const data::Scaling scaling = data::standardization(*training, format, &data::Sample::target);
  weights_.preparation->target_scaling = last ? scaling.uncentred() : scaling;
}

data::DatasetPtr Sources::validation(const data::SampleFormat& format, Scrutiny scrutiny) {
  require_preparation(format);
  return prepared(open(*run_.data.validation, format, scrutiny));
}

data::DatasetPtr Sources::inputs(const std::filesystem::path& file,
                                 std::optional<data::Array> array,
                                 const data::SampleFormat& format) {
  require_preparation(format);
  const config::Source& source = run_.data.source;
  data::DatasetPtr raw;
  if (array) {
    raw = from_origin(data::array_dataset(std::move(*array), {}, source.scale, format));
  } else {
    const Index width = format.input.shape.elements();
    raw = data::scaled(data::open_table_inputs(file, table_options(source), format.input,
                                               preparation() ? &preparation()->schema : nullptr),
                       {std::vector<float>(width), std::vector<float>(width, source.scale)});
  }
  return prepared(raw);
}

const data::Texts* Sources::training_texts() const {
  return texts_.contains(&run_.data.source) ? &texts_.at(&run_.data.source) : nullptr;
}

data::Rows Sources::training_rows() const {
  if (const data::Texts* texts = training_texts())
    return {.shortest = texts->shortest, .longest = texts->longest, .truncated = texts->truncated};
  return rows_.contains(&run_.data.source) ? rows_.at(&run_.data.source) : data::Rows{};
}

std::optional<config::PromptLayout> Sources::prompt_layout() const {
  const bool has_prompts =
      !run_.data.source.paths.empty() && run_.model.has_task(nn::ModelTask::Language);
  return has_prompts ? std::optional(layout_of(training_rows())) : std::nullopt;
}

BaseFiles Sources::base_files() {
  return open_base_files(run_, prompt_layout() || training_texts() ? &tokenizer() : nullptr,
                         prompt_layout());
}

const data::Rows& Sources::rows_of(const config::Source& source) {
  if (rows_.contains(&source)) return rows_.at(&source);
  const config::Transformer& model = transformer_in(run_);
  Omissions omissions;
  const std::vector<std::filesystem::path> paths = paths_of(run_, source, omissions);
  const data::Field most{input_shape(run_, source), model.vocabulary};
  const data::Rows& rows = rows_[&source] =
      data::open_rows(paths, {most, most}, row_options(run_, source, tokenizer()), tokenizer());
  omissions.tell(notice_);
  if (rows.truncated + rows.left_out > 0)
    notice_(
        std::format("{} data: {} rows are truncated to data.sequence, {}; {} more are left out, "
                    "since that would leave them no target",
                    &source == &run_.data.source ? "training" : "validation", rows.truncated,
                    most.shape[0], rows.left_out));
  return rows;
}

const data::Texts& Sources::texts_in(const config::Source& source) {
  if (!texts_.contains(&source)) texts_[&source] = texts_of(run_, source, tokenizer(), notice_);
  return texts_.at(&source);
}

data::DatasetPtr Sources::open(const config::Source& source, const data::SampleFormat& format,
                               Scrutiny scrutiny) {
  if (source.format == Format::Text) return open_text(source, format, /*may_refuse=*/false);
  if (source.has_rows())
    return run_.model.has_task(nn::ModelTask::Language) ? rows_of(source).dataset
                                                        : texts_in(source).dataset;
  if (source.format == Format::Images) {
    if (std::ssize(run_.model.schema.labels) > format.target.ids)
      throw InputError(std::format("the pictures have {} classes, but the model has {} outputs",
                                   run_.model.schema.labels.size(), format.target.ids));
    if (scrutiny == Scrutiny::None) return pictures_of(run_, source, std::nullopt, notice_);
    return pictures_of(run_, source, decoding_room_ ? *decoding_room_ : room_for_decoding(run_),
                       notice_);
  }
  if (source.format == Format::Synthetic) {
    const char* const purpose = &source == &run_.data.source ? "training data" : "validation data";
    return data::synthetic_dataset(source.samples, RandomKey(run_.seed).fork(purpose), format);
  }
  if (source.format == Format::Csv) {
    data::Table table = data::open_table(source.paths[0], table_options(source), format,
                                         preparation() ? &preparation()->schema : nullptr);
    if (!preparation()) weights_.preparation = {std::move(table.schema)};
    return table.dataset;
  }
  data::Array inputs = array_in(source, source.inputs);
  return from_origin(data::array_dataset(std::move(inputs), array_in(source, source.targets),
                                         source.scale, format));
}

data::DatasetPtr Sources::open_text(const config::Source& source, const data::SampleFormat& format,
                                    bool may_refuse) {
  Omissions omissions;
  const std::vector<std::string> files = files_of(run_, source, omissions);
  check_is_prose(files, source.encoding, may_refuse, notice_);
  data::DatasetPtr windows =
      data::text_dataset(source.paths[0], files, format, tokenizer(), source.encoding);
  omissions.tell(notice_);
  return windows;
}

const data::Tokenizer& Sources::tokenizer() {
  if (!tokenizer_) tokenizer_ = tokenizer_of(transformer_in(run_));
  return *tokenizer_;
}

data::TableOptions Sources::table_options(const config::Source& source) const {
  data::TableOptions options = table_options_of(source);
  options.binary_labels = run_.loss == config::Loss::BceWithLogits;
  options.relative = run_.data.source.format == Format::Csv && standardizes();
  options.notice = notice_;
  return options;
}

void Sources::require_preparation(const data::SampleFormat& format) {
  if (!preparation() && run_.data.source.format == Format::Csv) training(format, Scrutiny::None);
}

data::DatasetPtr Sources::from_origin(data::DatasetPtr arrays) const {
  return data::scaled(std::move(arrays),
                      preparation() ? preparation()->from_origin() : data::Scaling{});
}

data::DatasetPtr Sources::prepared(const data::DatasetPtr& raw) const {
  return preparation() ? data::prepared(raw, *preparation()) : raw;
}

}  // namespace snug
