module;
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.trainer;

import snug.config;
import snug.data;
import :sources;
import :tokens;

namespace snug {
namespace {

using Format = config::Source::Format;

/// Each halves the one before, so padding at most doubles all but the shortest samples.
constexpr int most_lengths = 4;
constexpr Index least_length = 16;

data::Array array_in(const config::Source& source, const std::filesystem::path& path) {
  return source.format == Format::Npy ? data::open_npy(path) : data::open_idx(path);
}

data::TableOptions table_options(const config::Run& run, const config::Columns& columns) {
  return {.targets = columns.targets,
          .ignore = columns.ignore,
          .separator = columns.separator,
          .decimal = columns.decimal,
          .header = columns.header,
          .binary_labels = run.loss == config::Loss::BceWithLogits,
          .relative = run.data.standardize};
}

Datasets hold_out(const config::Run& run, const data::DatasetPtr& all) {
  if (run.data.held_out == 0) return {all};
  const Index size = all->size();
  const Index held =
      std::max<Index>(std::llround(run.data.held_out * static_cast<double>(size)), 1);
  if (held >= size)
    throw InputError("data.validation holds out all " + std::to_string(size) +
                     " samples, which leaves none to train on");
  // Files are often sorted by class, so a run that shuffles does not just take the tail.
  const RandomKey key = RandomKey(run.seed).fork("held out");
  const data::Order order(size, run.data.shuffle ? std::optional(key) : std::nullopt);
  return {data::subset(all, order, 0, size - held), data::subset(all, order, size - held, held)};
}

}  // namespace

Shape token_shape(const data::Array& tokens) {
  if (tokens.shape().rank() != 2 || tokens.shape()[1] == 0)
    throw InputError(tokens.name() + " has shape " + to_string(tokens.shape()) +
                     ", but a transformer needs token ids of shape [rows, length]");
  return {tokens.shape()[1]};
}

std::vector<Shape> input_shapes(const config::Run& run, const config::Source& source) {
  if (const auto* model = std::get_if<config::Sequential>(&run.model.family)) return {model->input};
  if (source.format == Format::Npy || source.format == Format::Idx)
    return {token_shape(array_in(source, source.inputs))};
  std::vector shapes{
      Shape{source.sequence.value_or(std::get<config::Transformer>(run.model.family).positions)}};
  while (source.format == Format::Jsonl && std::ssize(shapes) < most_lengths &&
         shapes.back()[0] >= 2 * least_length)
    shapes.push_back({divide_up(shapes.back()[0], 2)});
  return shapes;
}

Sources::Sources(const config::Run& run, std::optional<data::Preparation> saved)
    : run_(run), preparation_(std::move(saved)) {}

Datasets Sources::training(const data::SampleFormat& format) {
  const bool decides = !preparation_;
  const Datasets raw = hold_out(run_, open(run_.data.source, "training data", format));
  if (run_.data.standardize && preparation_->scaling.mean.empty()) {
    if (!decides)
      throw InputError("data.standardize is true, but the weights learned from the raw columns");
    preparation_->scaling = data::standardization(*raw.training, format);
  }
  return {scaled(raw.training), raw.held_out ? scaled(raw.held_out) : nullptr};
}

data::DatasetPtr Sources::validation(const data::SampleFormat& format) {
  if (!run_.data.validation) return training(format).held_out;
  require_preparation(format);
  return scaled(open(*run_.data.validation, "validation data", format));
}

data::DatasetPtr Sources::inputs(const std::filesystem::path& file,
                                 std::optional<data::Array> array,
                                 const data::SampleFormat& format) {
  require_preparation(format);
  const config::Source& source = run_.data.source;
  if (array)
    return scaled(from_origin(data::array_dataset(std::move(*array), {}, source.scale, format)));
  const data::DatasetPtr table =
      data::open_table_inputs(file, table_options(run_, source.columns), format.input,
                              preparation_ ? &preparation_->schema : nullptr);
  const Index width = format.input.shape.elements();
  return scaled(
      data::scaled(table, {std::vector<float>(width), std::vector<float>(width, source.scale)}));
}

data::DatasetPtr Sources::open(const config::Source& source, const char* purpose,
                               const data::SampleFormat& format) {
  if (source.format == Format::Text || source.format == Format::Jsonl) {
    const auto& model = std::get<config::Transformer>(run_.model.family);
    const data::Tokenizer tokenizer = tokenizer_of(model);
    if (source.format == Format::Text) return data::text_dataset(source.paths, format, tokenizer);
    return data::jsonl_dataset(source.paths, source.truncate, format, tokenizer,
                               end_token_of(model, tokenizer));
  }
  if (source.format == Format::Synthetic)
    return data::synthetic_dataset(source.samples, RandomKey(run_.seed).fork(purpose), format);
  if (source.format == Format::Csv) {
    data::Table table = data::open_table(source.paths[0], table_options(run_, source.columns),
                                         format, preparation_ ? &preparation_->schema : nullptr);
    if (!preparation_) preparation_ = {std::move(table.schema)};
    return table.dataset;
  }
  data::Array inputs = array_in(source, source.inputs);
  return from_origin(data::array_dataset(std::move(inputs), array_in(source, source.targets),
                                         source.scale, format));
}

void Sources::require_preparation(const data::SampleFormat& format) {
  if (!preparation_ && run_.data.source.format == Format::Csv) training(format);
}

data::DatasetPtr Sources::from_origin(data::DatasetPtr arrays) const {
  data::Scaling shift;
  if (preparation_)
    for (const double origin : preparation_->schema.origin)
      shift.mean.push_back(static_cast<float>(origin));
  shift.factor.assign(shift.mean.size(), 1);
  return data::scaled(std::move(arrays), std::move(shift));
}

data::DatasetPtr Sources::scaled(data::DatasetPtr dataset) const {
  return data::scaled(std::move(dataset), preparation_ ? preparation_->scaling : data::Scaling{});
}

}  // namespace snug
