// What a run's validation would score with no model.
module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

module snug.datasets;

namespace snug {
namespace {

/// Calls `visit` with the index and the value of each of a sample's targets that counts.
void for_each_target(const data::Dataset& dataset, const data::SampleFormat& format,
                     const auto& visit) {
  const data::Sample sample(format);
  const std::size_t width = sample.target.elements();
  for (Index row = 0; row < dataset.size(); ++row) {
    dataset.read(row, sample.input, sample.target);
    for (std::size_t i = 0; i < width; ++i) {
      if (format.target.ids == 0)
        visit(i, sample.target.floats()[i]);
      else if (const std::int32_t id = sample.target.as<std::int32_t>()[i]; id != ignored_target)
        visit(i, id);
    }
  }
}

std::vector<double> class_counts(const data::Dataset& dataset, const data::SampleFormat& format) {
  std::vector<double> counts(format.target.ids);
  for_each_target(dataset, format,
                  [&](std::size_t, double id) { ++counts[static_cast<std::size_t>(id)]; });
  return counts;
}

void guess_commonest(const std::vector<double>& trained, const std::vector<double>& held,
                     DataReport& report) {
  double all = 0;
  for (std::size_t id = 0; id < held.size(); ++id) {
    all += held[id];
    report.unscored_classes += held[id] == 0 && trained[id] > 0 ? 1 : 0;
  }
  if (all > 0) report.baseline = held[std::ranges::max_element(trained) - trained.begin()] / all;
}

std::vector<double> means_of(const data::Dataset& dataset, const data::SampleFormat& format) {
  std::vector<double> means(format.target.shape.elements());
  for_each_target(dataset, format, [&](std::size_t i, double target) {
    means[i] += target / static_cast<double>(dataset.size());
  });
  return means;
}

}  // namespace

DataReport TrainingData::report() const {
  DataReport report{size(), validates() ? validation_size() : 0};
  const config::Run& run = trainer_.run();
  if (!validates() || run.model.has_task(config::ModelTask::Language)) return report;
  const data::SampleFormat& format = trainer_.program(Task::Train).format;
  const Program& scoring = trainer_.program(Task::Evaluate);
  if (scoring.is_contrastive()) {  // a random choice hits once in a batch, for each kind of text
    report.baseline = static_cast<double>(divide_up(report.held_out, run.train.batch)) /
                      static_cast<double>(report.held_out * (scoring.format.input.shape[0] - 1));
  } else if (format.target.ids > 0) {
    guess_commonest(class_counts(*training_, format), class_counts(*validation_, scoring.format),
                    report);
  } else {
    const bool is_rmse = run.loss == config::Loss::Mse;
    const std::vector<double> means = means_of(*training_, format);
    const std::vector<float>& factors = *scoring.target_factors;
    double sum = 0;
    for_each_target(*validation_, scoring.format, [&](std::size_t i, double target) {
      const double error = (target - means[i]) / (factors.empty() ? 1 : factors[i]);
      const double hit = std::round(target) == std::round(means[i]) ? 1 : 0;
      sum += is_rmse ? error * error : hit;
    });
    const double mean = sum / static_cast<double>(report.held_out * std::ssize(means));
    report.baseline = is_rmse ? std::sqrt(mean) : mean;
  }
  return report;
}

}  // namespace snug
