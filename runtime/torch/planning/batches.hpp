// The decisions of an accumulation helper, without its tensors.
#pragma once

#include <snug/torch_plan.hpp>

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace snug_torch {

/// What a batch came to. Norms are of the mean gradient.
struct BatchTotals {
  std::int64_t samples = 0;
  std::int64_t counted = 0;
  double loss = std::numeric_limits<double>::quiet_NaN();
  double gradient_norm = std::numeric_limits<double>::quiet_NaN();
  std::int64_t probe_counted = 0;
  double probe_gradient_norm = std::numeric_limits<double>::quiet_NaN();
};

class Batches {
 public:
  /// `settings` is JSON, with a run file's keys.
  explicit Batches(const std::string& settings);

  bool mean() const;
  /// The one that the settings pin.
  std::optional<std::int64_t> micro_batch() const;
  /// The samples at the start of a batch whose gradient norm the schedule wants too; 0 for none.
  std::int64_t probe_samples() const;

  /// The schedule is asked once for each update.
  std::int64_t next_batch();
  /// The sizes of a batch's micro-batches, one of which ends with the probe.
  std::vector<std::int64_t> cut(std::int64_t samples, std::int64_t micro_batch);
  /// The same for a model with batch norm, which only the settings may split. `warn` hears of that.
  std::vector<std::int64_t> cut_for_batch_norm(std::int64_t samples, const std::string& name,
                                               const std::function<void(const std::string&)>& warn);
  void finish(const BatchTotals& totals);

  ScheduleState state() const;
  void restore(const ScheduleState& state);

 private:
  struct Parts;
  std::shared_ptr<Parts> parts_;
};

/// The largest even share of `samples` that fits with nothing recomputed, else 1. No time enters
/// into it, so a run picks the same again. `plain_peak` is asked only about sizes that may fit.
std::int64_t pick_micro_batch(std::int64_t samples, std::int64_t budget,
                              const std::function<std::int64_t(std::int64_t)>& plain_peak);

}  // namespace snug_torch
