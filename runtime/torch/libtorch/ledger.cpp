#include "ledger.hpp"

#include <torch/csrc/profiler/orchestration/observer.h>

#include <algorithm>
#include <mutex>
#include <snug/torch_plan.hpp>
#include <unordered_set>
#include <utility>

namespace snug_torch {

namespace profiler = torch::profiler::impl;

/// Allocators report to the profiler's state, so this takes its place, as one that is disabled.
class Ledger::Counter final : public profiler::ProfilerStateBase {
 public:
  explicit Counter(c10::Device device)
      : ProfilerStateBase(profiler::ProfilerConfig(profiler::ProfilerState::Disabled, false,
                                                   /*profile_memory=*/true)),
        device_(device.type()) {
    if (profiler::profilerEnabled())
      throw Error(
          "a new input must be measured, which cannot be done while PyTorch's profiler runs; call "
          "plan() before profiling");
  }

  profiler::ActiveProfilerType profilerType() override {
    return profiler::ActiveProfilerType::NONE;
  }

  void reportMemoryUsage(void* address, std::int64_t change, std::size_t /*allocated*/,
                         std::size_t /*reserved*/, c10::Device device) override {
    const std::scoped_lock lock(state_mutex_);
    if (device.type() != device_ || (change < 0 && live_.erase(address) == 0)) return;
    if (change > 0) live_.insert(address);
    level += change;
    peak = std::max(peak, level);
  }

  std::int64_t level = 0;
  std::int64_t peak = 0;

 private:
  c10::DeviceType device_;
  std::unordered_set<void*> live_;
};

Ledger::Ledger(c10::Device device)
    : counter_(std::make_shared<Counter>(device)),
      guard_(c10::DebugInfoKind::PROFILER_STATE, counter_) {}

std::int64_t Ledger::level() const { return counter_->level; }
std::int64_t Ledger::take_peak() { return std::exchange(counter_->peak, counter_->level); }

}  // namespace snug_torch
