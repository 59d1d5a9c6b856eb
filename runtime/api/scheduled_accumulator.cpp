module;
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <format>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug;

import snug.plugins;

namespace snug {

template <Real T>
struct ScheduledAccumulator<T>::Schedule : BatchSchedule {
  using BatchSchedule::BatchSchedule;
};

template <Real T>
ScheduledAccumulator<T>::ScheduledAccumulator(const ScheduleSetup& setup,
                                              const AccumulatorOptions& options)
    : window_({setup.micro_batch, setup.batch}, options),
      schedule_(std::make_unique<Schedule>(
          Catalog(setup.plugins).find(PluginKind::Accumulation, setup.schedule), setup.options,
          setup.batch, setup.micro_batch)),
      micro_batch_(setup.micro_batch) {}

template <Real T>
ScheduledAccumulator<T>::ScheduledAccumulator(ScheduledAccumulator&& other) noexcept = default;
template <Real T>
ScheduledAccumulator<T>& ScheduledAccumulator<T>::operator=(ScheduledAccumulator&& other) noexcept =
    default;
template <Real T>
ScheduledAccumulator<T>::~ScheduledAccumulator() = default;

template <Real T>
Index ScheduledAccumulator<T>::batch() {
  if (!asked_) {
    const Index wanted = schedule_->next_batch(update_);
    window_.set_sizes({std::min(micro_batch_, wanted), wanted});
    asked_ = true;
  }
  return window_.target();
}

template <Real T>
Index ScheduledAccumulator<T>::next_samples() {
  const Index probe = schedule_->probe_samples();
  const Index stop = samples() < probe ? std::min(probe, batch()) : batch();
  return std::min(stop - samples(), micro_batch_);
}

template <Real T>
void ScheduledAccumulator<T>::add(const ArrayList<T>& gradients, Index samples,
                                  std::optional<Index> counted) {
  if (const Index room = next_samples(); samples > room && room < window_.next_samples())
    throw InputError(
        std::format("the schedule's probe ends after {} more samples, so a micro-batch cannot have "
                    "{}; ask next_samples()",
                    room, samples));
  window_.add(gradients, samples, counted);
  if (window_.samples() == schedule_->probe_samples()) {
    probe_counted_ = static_cast<Index>(window_.weight());
    probe_norm_ = window_.mean_norm();
  }
}

template <Real T>
Gradients<T> ScheduledAccumulator<T>::take(std::optional<double> loss) {
  if (!ready())
    throw InputError(std::format("update {} is not ready: it has {} of {}; flush takes it as it is",
                                 update_, samples(), batch()));
  return *flush(loss);
}

template <Real T>
std::optional<Gradients<T>> ScheduledAccumulator<T>::flush(std::optional<double> loss) {
  if (count() == 0) return std::nullopt;
  UpdateObservation observation{
      .update = update_, .samples = samples(), .counted = static_cast<Index>(window_.weight())};
  if (loss && observation.counted > 0) observation.loss = *loss;
  // A norm is a pass over the gradients, so only a schedule that probes gets them.
  if (const Index probe = schedule_->probe_samples(); probe > 0) {
    observation.gradient_norm = window_.mean_norm();
    if (samples() > probe) {
      observation.probe_samples = probe;
      observation.probe_counted = probe_counted_;
      observation.probe_gradient_norm = probe_norm_;
    }
  }
  schedule_->observe(observation);
  ++update_;
  asked_ = false;
  return window_.flush();
}

template <Real T>
void ScheduledAccumulator<T>::require_empty() const {
  if (count() > 0)
    throw InputError(
        std::format("update {} is under way; take, flush or discard it first", update_));
}

template <Real T>
std::vector<std::byte> ScheduledAccumulator<T>::save() const {
  require_empty();
  std::vector<std::byte> saved = schedule_->save();
  const auto number = std::as_bytes(std::span(&update_, 1));
  saved.insert(saved.end(), number.begin(), number.end());
  return saved;
}

template <Real T>
void ScheduledAccumulator<T>::restore(std::span<const std::byte> saved) {
  require_empty();
  Index number = 0;
  if (saved.size() >= sizeof number)
    std::memcpy(&number, saved.last(sizeof number).data(), sizeof number);
  if (number < 1) throw InputError("those bytes are not the saved state of an accumulator");
  schedule_->restore(saved.first(saved.size() - sizeof number));
  update_ = number;
  asked_ = false;
}

template class ScheduledAccumulator<float>;
template class ScheduledAccumulator<double>;

}  // namespace snug
