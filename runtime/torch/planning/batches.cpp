#include "batches.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <format>
#include <span>
#include <utility>

import snug.options;
import snug.core;
import snug.torch;

namespace snug_torch {

struct Batches::Parts {
  explicit Parts(const std::string& settings) : run(snug::config::parse_adapter_run(settings)) {}

  snug::config::PlanOptions run;
  snug::BatchSchedule schedule{
      snug::Catalog(run.plugins).find(snug::PluginKind::Accumulation, run.accumulation.schedule),
      run.accumulation.options, run.train.batch, run.accumulation.micro_batch};
  std::int64_t update = 1;
  std::optional<std::int64_t> batch;  ///< of that update, once it was asked for
  bool warned = false;
};

Batches::Batches(const std::string& settings)
    : parts_(translating([&] { return std::make_shared<Parts>(settings); })) {}

bool Batches::mean() const { return parts_->run.accumulation.mean; }
std::optional<std::int64_t> Batches::micro_batch() const {
  return parts_->run.accumulation.micro_batch;
}
std::int64_t Batches::probe_samples() const { return parts_->schedule.probe_samples(); }

std::int64_t Batches::next_batch() {
  if (!parts_->batch)
    parts_->batch = translating([&] { return parts_->schedule.next_batch(parts_->update); });
  return *parts_->batch;
}

std::vector<std::int64_t> Batches::cut(std::int64_t samples, std::int64_t micro_batch) {
  if (samples < 1 || samples > next_batch())
    throw Error(std::format("update {} takes from 1 to {} samples, not {}; ask next_batch()",
                            parts_->update, next_batch(), samples));
  std::vector<std::int64_t> sizes;
  for (std::int64_t done = 0; done < samples; done += sizes.back()) {
    const std::int64_t stop = done < probe_samples() ? std::min(probe_samples(), samples) : samples;
    sizes.push_back(std::min(micro_batch, stop - done));
  }
  return sizes;
}

std::vector<std::int64_t> Batches::cut_for_batch_norm(
    std::int64_t samples, const std::string& name,
    const std::function<void(const std::string&)>& warn) {
  std::vector<std::int64_t> sizes = cut(samples, micro_batch().value_or(samples));
  if (sizes.size() == 1) return sizes;
  if (!micro_batch())
    throw Error(std::format(
        R"(the schedule's probe would split the batch, which changes what batch norm ("{}") )"
        "learns; to accept that, set accumulation.micro_batch",
        name));
  if (!std::exchange(parts_->warned, true))
    warn(std::format(
        R"(batch norm ("{}") will see micro-batches of {}, not batches of {}, which changes what )"
        "is learned",
        name, sizes.front(), samples));
  return sizes;
}

void Batches::finish(const BatchTotals& totals) {
  const bool probed = !std::isnan(totals.probe_gradient_norm);
  translating([&] {
    parts_->schedule.observe({.update = parts_->update,
                              .samples = totals.samples,
                              .counted = totals.counted,
                              .loss = totals.loss,
                              .gradient_norm = totals.gradient_norm,
                              .probe_samples = probed ? probe_samples() : 0,
                              .probe_counted = totals.probe_counted,
                              .probe_gradient_norm = totals.probe_gradient_norm});
  });
  ++parts_->update;
  parts_->batch.reset();
}

ScheduleState Batches::state() const {
  const std::vector<std::byte> bytes = translating([&] { return parts_->schedule.save(); });
  return {parts_->update, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}};
}

void Batches::restore(const ScheduleState& state) {
  if (state.update < 1) throw Error("that is not the state of a schedule: updates count from 1");
  translating([&] { parts_->schedule.restore(std::as_bytes(std::span(state.bytes))); });
  parts_->update = state.update;
  parts_->batch.reset();
}

std::int64_t pick_micro_batch(std::int64_t samples, std::int64_t budget,
                              const std::function<std::int64_t(std::int64_t)>& plain_peak) {
  const auto evened = [&](std::int64_t most) {
    return snug::divide_up(samples, snug::divide_up(samples, most));
  };
  if (samples == 1) return 1;
  std::int64_t size = 1;
  std::int64_t peak = plain_peak(1);
  std::int64_t each = 0;  // bytes for one more sample
  for (std::int64_t next = 2; peak <= budget && next > size;) {
    const std::int64_t found = plain_peak(next);
    each = std::max<std::int64_t>(snug::divide_up(found - peak, next - size), 1);
    if (found > budget) {
      next = std::min(evened(std::max(size + (budget - peak) / each, size)), next - 1);
    } else {
      size = next;
      peak = found;
      // Fixed costs can hide the slope at first, so it is trusted only so far.
      next = evened(std::min({samples, size + (budget - peak) / each, 8 * size}));
    }
  }
  return evened(size);
}

}  // namespace snug_torch
