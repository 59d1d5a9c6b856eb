module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.jobs;

import snug.datasets;
import snug.graph;
import snug.programs;
import snug.text;

namespace snug {
namespace {

data::SampleFormat format_of(const config::Run& run, const Shape& input) {
  if (const auto* model = std::get_if<config::Transformer>(&run.model.family))
    return {{input, model->vocabulary}, {input, model->vocabulary}};
  return evaluation_program(run, network_of(run.model, input), Graph(Cpu{})).format;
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
  for (Index length = 1, shorter = 0; length <= rows.longest; shorter += of_length[length++]) {
    if (2 * shorter < size) result.median = length;
    if (100 * shorter < 99 * size) result.percentile_99 = length;
  }
}

void count_windows(Index length, Inspection& result) {
  result.form = "windows";
  result.trained_tokens = (result.samples + result.held_out) * length;
  result.tokens = result.trained_tokens + 1;
  result.median = result.percentile_99 = result.longest = length;
}

}  // namespace

Inspection inspect_run(const config::Run& run, Index rows, const Notice& notice) {
  const config::Source& source = run.data.source;
  Sources sources(run, notice);
  sources.follow({.is_random = !run.model.weights});
  const data::SampleFormat format = format_of(run, sources.training_shape());
  const Datasets datasets = sources.training(format, Scrutiny::None);
  const data::Split& split = datasets.holdout.lineage.split;
  Inspection result{.form = config::name_of(source.format),
                    .samples = datasets.training->size(),
                    .held_out = split.held};
  const bool is_text = source.format == config::Source::Format::Text;
  if (source.has_rows()) count_rows(sources.training_rows(), result);
  if (is_text) count_windows(format.input.shape[0], result);

  const data::Sample sample(format);
  for (const auto [place, index] : first_samples(split, result.samples, rows)) {
    datasets.training->read(index, sample.input, sample.target);
    if (source.has_rows())
      result.rows.push_back(
          decoded(sources.training_rows().dataset->tokens(place), sources.tokenizer()));
    else if (is_text)
      result.rows.push_back(decoded(window_of(sample), sources.tokenizer()));
    else
      result.rows.push_back(
          {.inputs = numbers_of(sample.input), .targets = numbers_of(sample.target)});
  }
  return result;
}

}  // namespace snug
