module;
#include <algorithm>
#include <cmath>
#include <optional>

module snug.trainer;

import snug.config;
import snug.models;

namespace snug {

TrainingSchedule::TrainingSchedule(const config::Run& run, Index samples)
    : run_(run), samples_(samples), usual_batch_(std::min(run.train.batch, samples)) {}

bool TrainingSchedule::finished(const Progress& progress) const {
  return run_.train.steps ? progress.step >= *run_.train.steps
                          : progress.position.epoch > *run_.train.epochs;
}

double TrainingSchedule::learning_rate(const Progress& progress, Index batch) const {
  const auto usual_batches = [&](Index samples) {
    return static_cast<double>(samples) / static_cast<double>(usual_batch_);
  };
  // A run of epochs decays by the data that it has seen, whatever its batches were.
  const auto [epoch, sample] = progress.position;
  const double done = run_.train.steps
                          ? static_cast<double>(progress.step)
                          : static_cast<double>((epoch - 1) * divide_up(samples_, usual_batch_)) +
                                usual_batches(sample);
  const config::Optimizer& optimizer = run_.optimizer;
  const nn::LearningRate curve{.peak = optimizer.lr,
                               .floor = optimizer.min_lr,
                               .warmup = optimizer.warmup_steps,
                               .total = last_step({}, usual_batch_),
                               .decay = static_cast<nn::LearningRate::Decay>(optimizer.schedule)};
  const double rate = curve.at(progress.step + 1, done);

  using enum config::Accumulation::Scaling;
  const double growth = usual_batches(std::min(batch, samples_));
  if (run_.accumulation.scale_lr == None) return rate;
  return rate * (run_.accumulation.scale_lr == Linear ? growth : std::sqrt(growth));
}

Index TrainingSchedule::last_step(const Progress& progress, Index batch) const {
  if (finished(progress)) return progress.step;
  if (run_.train.steps) return *run_.train.steps;
  const auto [epoch, sample] = progress.position;
  return progress.step + divide_up(samples_ - sample, batch) +
         checked_multiply(*run_.train.epochs - epoch, divide_up(samples_, batch));
}

}  // namespace snug
