module;
#include <algorithm>
#include <cmath>
#include <numbers>

module snug.trainer;

namespace snug {
namespace {

/// Update 1 has lr / warmup. The first after the warm-up has lr, and min_lr would come one after
/// the last. The decay goes by `done`, the part of `total` that lies behind, which is `update - 1`
/// unless batches vary.
double rate_at(const config::Optimizer& optimizer, Index update, double done, Index total) {
  using enum config::Optimizer::Schedule;
  // A fraction is rounded up, as in Transformers.
  const Index warmup =
      optimizer.warmup_steps +
      static_cast<Index>(std::ceil(optimizer.warmup_fraction * static_cast<double>(total)));
  if (update <= warmup)
    return optimizer.lr * static_cast<double>(update) / static_cast<double>(warmup);
  if (optimizer.schedule == Constant) return optimizer.lr;
  const auto span = static_cast<double>(std::max<Index>(total - warmup, 1));
  const double progress = std::clamp((done - static_cast<double>(warmup)) / span, 0.0, 1.0);
  const double left =
      optimizer.schedule == Linear ? 1 - progress : (1 + std::cos(std::numbers::pi * progress)) / 2;
  return optimizer.min_lr + (optimizer.lr - optimizer.min_lr) * left;
}

}  // namespace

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
  const double rate = rate_at(run_.optimizer, progress.step + 1, done, last_step({}, usual_batch_));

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
