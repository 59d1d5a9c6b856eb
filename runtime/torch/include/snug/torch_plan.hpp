// What the PyTorch adapters report. It needs no libtorch.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace snug_torch {

/// A setting, a model or a call is wrong. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class BudgetError : public Error {
 public:
  BudgetError(const std::string& message, std::int64_t minimum)
      : Error(message), minimum_(minimum) {}

  /// The least budget that works, in bytes.
  std::int64_t minimum() const { return minimum_; }

 private:
  std::int64_t minimum_;
};

/// For one shape of input.
struct Plan {
  std::int64_t budget_bytes = 0;
  std::int64_t predicted_peak_bytes = 0;
  std::int64_t plain_peak_bytes = 0;  ///< with nothing recomputed
  double extra_compute = 0;           ///< as a share of the plain forward and backward passes
  std::string strategy;
  std::vector<std::string> warnings;  ///< about plugins that were passed over
  std::string text;                   ///< all this, and what becomes of each block
};

/// What an accumulation schedule needs to go on after a restart.
struct ScheduleState {
  std::int64_t update = 1;
  std::string bytes;
};

}  // namespace snug_torch
