// The bytes that PyTorch's allocator hands out, on this thread and in its backward passes.
#pragma once

#include <c10/core/Device.h>
#include <c10/util/ThreadLocalDebugInfo.h>

#include <cstdint>
#include <memory>

namespace snug_torch {

class Ledger {
 public:
  explicit Ledger(c10::Device device);

  /// Of what was allocated since it was opened.
  std::int64_t level() const;
  /// The highest level since the last call.
  std::int64_t take_peak();

 private:
  class Counter;
  std::shared_ptr<Counter> counter_;
  c10::DebugInfoGuard guard_;
};

}  // namespace snug_torch
