module;
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

export module snug.commands:comparison;

import snug.core;

export namespace snug {

/// A run under one strategy and one budget. If it does not fit, its figures are the smallest
/// plan's.
struct Alternative {
  std::string asked;  ///< a strategy's name, or "auto"
  Bytes budget = 0;
  std::optional<Bytes> minimum;  ///< the least budget, if this one is too small
  std::string error;             ///< why it has no figures, or no measured ones

  std::string strategy;  ///< the one that won; empty if nothing was planned
  Bytes peak = 0;
  Bytes offloaded = 0;
  double extra_compute = 0;
  Index batch = 0;
  Index micro_batch = 0;
  double predicted_seconds = 0;
  std::optional<double> measured_seconds;
  std::optional<Bytes> measured_peak;

  bool fits() const { return !strategy.empty() && !minimum; }
};

struct Comparison {
  Bytes budget = 0;  ///< the run's own
  Bytes ample = 0;   ///< beyond this one, more memory changes nothing
  std::optional<Index> pinned_micro_batch;
  std::vector<Alternative> strategies;  ///< at the run's budget
  std::vector<Alternative> budgets;     ///< rising, with the run's strategy
};

struct CompareOptions {
  std::filesystem::path file;
  std::vector<std::string> overrides;
  std::vector<Bytes> budgets;  ///< none sweeps from the least to the ample
  bool measure = false;
  std::optional<std::filesystem::path> page;
  /// Before each alternative is tried.
  std::function<void(const Alternative&)> trying = [](const Alternative&) {};
};

/// Tries each alternative in a process of its own, by starting this program again: a budget counts
/// the whole process, and one that has planned before is larger.
Comparison compare_run(const CompareOptions& options);

std::string to_text(const Comparison& comparison);
std::string to_json(const Comparison& comparison);

}  // namespace snug

namespace snug {

/// The step in budget whose worth a comparison states.
inline constexpr Bytes more_memory = 100 * mib;

}  // namespace snug
