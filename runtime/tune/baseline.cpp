module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.tune;

import snug.datasets;
import snug.programs;
import snug.tables;
import :baseline;

namespace snug {
namespace {

/// Calls `visit` with the index and the value of each of a sample's targets that counts.
void for_each_target(const data::Dataset& dataset, const data::SampleFormat& format,
                     const data::Scaling& scaling, const auto& visit) {
  const data::Sample sample(format);
  const std::size_t width = sample.target.elements();
  for (Index row = 0; row < dataset.size(); ++row) {
    dataset.read(row, sample.input, sample.target);
    if (format.target.ids == 0) scaling.undo(std::span(sample.target.floats(), width));
    for (std::size_t i = 0; i < width; ++i) {
      if (format.target.ids == 0)
        visit(i, sample.target.floats()[i]);
      else if (const std::int32_t id = sample.target.as<std::int32_t>()[i]; id != ignored_target)
        visit(i, id);
    }
  }
}

/// For each target, the commonest class or the mean.
std::vector<double> guesses_from(const data::Dataset& training, const data::SampleFormat& format,
                                 const data::Scaling& scaling) {
  std::vector<double> guesses(format.target.shape.elements());
  std::vector<Index> counts(format.target.ids);
  for_each_target(training, format, scaling, [&](std::size_t i, double target) {
    if (counts.empty())
      guesses[i] += target / static_cast<double>(training.size());
    else
      ++counts[static_cast<std::size_t>(target)];
  });
  if (!counts.empty())
    std::ranges::fill(guesses,
                      static_cast<double>(std::ranges::max_element(counts) - counts.begin()));
  return guesses;
}

}  // namespace

std::optional<Baseline> baseline_of(config::Run run) {
  if (!run.data.validates()) return std::nullopt;
  settle_schema(run, std::nullopt, [](const std::string&) {});
  Sources sources(run, [](const std::string&) {});  // training gives the same notices
  sources.follow({.is_random = !run.model.weights});
  data::SampleFormat format = format_of(run, sources.training_shape());
  Datasets datasets = sources.training(format, Scrutiny::None);
  const data::Scaling scaling =
      sources.preparation() ? sources.preparation()->target_scaling : data::Scaling{};
  const std::vector<double> guesses = guesses_from(*datasets.training, format, scaling);
  if (run.data.validation) {
    format = format_of(run, sources.validation_shape());
    datasets.held_out = sources.validation(format, Scrutiny::None);
  }

  const bool is_rmse = run.loss == config::Loss::Mse;
  double sum = 0;
  double count = 0;
  for_each_target(*datasets.held_out, format, scaling, [&](std::size_t i, double target) {
    const double hit = std::round(target) == std::round(guesses[i]) ? 1 : 0;
    sum += is_rmse ? std::pow(target - guesses[i], 2) : hit;
    ++count;
  });
  if (count == 0) return std::nullopt;
  return is_rmse ? Baseline{true, std::sqrt(sum / count), "always answering the mean"}
                 : Baseline{false, sum / count, "always answering the commonest class"};
}

}  // namespace snug
