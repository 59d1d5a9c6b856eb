module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.jobs;

import snug.datasets;
import snug.graph;
import snug.programs;
import snug.text;

namespace snug {
namespace {

data::SampleFormat format_of(const config::Run& run, const Shape& input) {
  const config::Transformer* model = run.model.transformer();
  if (!model) return evaluation_program(run, network_of(run.model, input), Graph(Cpu{})).format;
  const data::Field given{input, model->vocabulary * model->token_types};
  if (model->task == config::ModelTask::Language) return {given, given};
  return {given, model->task == config::ModelTask::Embed ? data::Field{{0}}
                                                         : data::Field{{}, model->classes}};
}

/// From their places in the file to their indices among the training samples.
std::map<Index, Index> first_samples(const data::Split& split, Index samples, Index count) {
  std::map<Index, Index> first;
  for (Index index = 0; index < (split.held > 0 ? samples : std::min(samples, count)); ++index) {
    first.emplace(split.place_of_training(index), index);
    if (std::ssize(first) > count) first.erase(first.rbegin()->first);
  }
  return first;
}

std::vector<double> numbers_of(const TensorView& view) {
  if (view.dtype == DType::F32) return {view.floats(), view.floats() + view.elements()};
  return {view.as<std::int32_t>(), view.as<std::int32_t>() + view.elements()};
}

data::ChatTokens window_of(const data::Sample& sample) {
  const std::span targets(sample.target.as<data::Token>(), sample.target.elements());
  data::ChatTokens window{{*sample.input.as<data::Token>()}, {false}};
  window.ids.insert(window.ids.end(), targets.begin(), targets.end());
  window.trained.resize(window.ids.size(), true);
  return window;
}

InspectedRow decoded(data::ChatTokens tokens, const data::Tokenizer& tokenizer) {
  InspectedRow row{std::move(tokens.ids), std::move(tokens.trained)};
  data::Tokenizer::Decoder decoder(tokenizer);
  for (std::size_t at = 0; at < row.ids.size(); ++at) {
    if (at == 0 || row.trained[at] != row.trained[at - 1])
      row.spans.push_back({"", row.trained[at]});
    row.spans.back().text += decoder.next(row.ids[at]);
  }
  return row;
}

/// The texts of a row for an embedding model are each on a line.
InspectedRow decoded_texts(const data::Sample& sample, std::optional<Index> length,
                           Index vocabulary, const data::Tokenizer& tokenizer) {
  InspectedRow row;
  const std::span all(sample.input.as<data::Token>(), sample.input.elements());
  const Index longest = sample.input.shape[-1];
  for (Index first = 0; first < std::ssize(all); first += longest) {
    std::vector<data::Token> ids;
    for (const data::Token id : all.subspan(first, length.value_or(longest)))
      if (id != no_token) ids.push_back(static_cast<data::Token>(id % vocabulary));
    row.spans.push_back({(first > 0 ? "\n" : "") + tokenizer.decode(ids)});
    row.ids.insert(row.ids.end(), ids.begin(), ids.end());
  }
  row.trained.resize(row.ids.size());
  return row;
}

/// `of_length` counts the samples of each length.
void set_percentiles(const std::vector<Index>& of_length, Index size, Inspection& result) {
  for (Index length = 1, shorter = 0; length < std::ssize(of_length);
       shorter += of_length[length++]) {
    if (2 * shorter < size) result.median = length;
    if (100 * shorter < 99 * size) result.percentile_99 = length;
  }
}

void count_texts(const data::Texts& texts, const data::Sample& sample, Inspection& result) {
  result.form = std::array{"labelled", "pairs", "triplets"}.at(texts.per_row - 1);
  result.truncated = texts.truncated;
  result.tokens = texts.tokens;
  result.longest = texts.longest;
  result.text_columns = texts.text_columns;
  result.target = texts.target;
  result.texts_per_row = texts.per_row;
  std::vector<Index> of_length(texts.longest + 1);
  for (Index index = 0; index < texts.dataset->size(); ++index) {
    if (const auto length = texts.dataset->length(index)) {
      ++of_length[*length];
      continue;
    }
    texts.dataset->read(index, sample.input, sample.target);
    for (Index place = 0; place < texts.per_row; ++place) {
      const std::span ids(sample.input.row(place).as<data::Token>(), sample.input.shape[-1]);
      ++of_length[std::ranges::find(ids, no_token) - ids.begin()];
    }
  }
  set_percentiles(of_length, texts.dataset->size() * texts.per_row, result);
}

void count_rows(const data::Rows& rows, Inspection& result) {
  result.form = name_of(rows.form);
  result.is_chat = rows.is_chat;
  result.truncated = rows.truncated;
  result.left_out = rows.left_out;
  result.longest = rows.longest;
  std::vector<Index> of_length(rows.longest + 1);
  const Index size = rows.dataset->size();
  for (Index index = 0; index < size; ++index) {
    const data::ChatTokens row = rows.dataset->tokens(index);
    result.tokens += std::ssize(row.ids);
    result.trained_tokens += std::ranges::count(row.trained, true);
    ++of_length[std::max<Index>(std::ssize(row.ids) - 1, 1)];
  }
  set_percentiles(of_length, size, result);
}

void count_windows(Index length, Inspection& result) {
  result.form = "windows";
  result.trained_tokens = (result.samples + result.held_out) * length;
  result.tokens = result.trained_tokens + 1;
  result.median = result.percentile_99 = result.longest = length;
}

}  // namespace

Inspection inspect_run(config::Run run, Index rows, const Notice& notice) {
  settle_schema(run, std::nullopt, notice);
  const config::Source& source = run.data.source;
  Sources sources(run, notice);
  sources.follow({.is_random = !run.model.weights});
  const data::SampleFormat format = format_of(run, sources.training_shape());
  const Datasets datasets = sources.training(format, rows > 0 ? Scrutiny::Shown : Scrutiny::None);
  const data::Split& split = datasets.holdout.lineage.split;
  Inspection result{.form = config::name_of(source.format),
                    .samples = datasets.training->size(),
                    .held_out = split.held};
  const bool is_text = source.format == config::Source::Format::Text;
  const data::Sample sample(format);
  const data::Texts* texts = sources.training_texts();
  if (texts)
    count_texts(*texts, sample, result);
  else if (source.has_rows())
    count_rows(sources.training_rows(), result);
  if (is_text) count_windows(format.input.shape[0], result);
  result.labels = run.model.schema.labels;

  for (const auto [place, index] : first_samples(split, result.samples, rows)) {
    datasets.training->read(index, sample.input, sample.target);
    if (texts)
      result.rows.push_back(decoded_texts(sample, datasets.training->length(index),
                                          run.model.transformer()->vocabulary,
                                          sources.tokenizer()));
    else if (source.has_rows())
      result.rows.push_back(
          decoded(sources.training_rows().dataset->tokens(place), sources.tokenizer()));
    else if (is_text)
      result.rows.push_back(decoded(window_of(sample), sources.tokenizer()));
    else
      result.rows.push_back(
          {.inputs = numbers_of(sample.input), .targets = numbers_of(sample.target)});
    if (!result.labels.empty() && *sample.target.as<std::int32_t>() != ignored_target)
      result.rows.back().label = result.labels[*sample.target.as<std::int32_t>()];
  }
  return result;
}

}  // namespace snug
