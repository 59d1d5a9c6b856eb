// What the `snug` command does, without its printing.
module;
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

export module snug.commands;

export import snug.config;
export import snug.mpi;
export import snug.os;
export import snug.plugins;
export import snug.report;
export import snug.solve;
export import snug.distributed;
export import snug.jobs;
export import snug.snapshots;
import snug.ranks;

export namespace snug {

/// The files in which to show a run. Only rank 0 writes them.
struct Recordings {
  std::optional<std::filesystem::path> page;
  std::optional<std::filesystem::path> trace;
};

/// `plan_run` and `train_run`, shown in those files. A run that is refused shows its smallest plan,
/// and one that fails shows how far it came.
PlanReport plan_recorded(const config::Run& run, Ranks& ranks, const Recordings& files,
                         const Listener& listener);
TrainReport train_recorded(config::Run run, Ranks& ranks, TrainOptions options,
                           const Recordings& files, const Listener& listener);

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

struct CheckResult {
  std::string name;
  bool passed = false;
  std::string detail;
};

/// Runs the conformance suite on a plugin with those options, in a child process that gets
/// `seconds`. This process must have no other thread.
std::vector<CheckResult> check_plugin(const std::filesystem::path& file, const std::string& options,
                                      double seconds);

}  // namespace snug

namespace snug {

/// Throws InputError if writing them would disturb the run's own files, or each other.
void require_nothing_replaced(const config::Run& run, const Recordings& files);

/// The step in budget whose worth a comparison states.
inline constexpr Bytes more_memory = 100 * mib;

/// Runs one named check, which throws to fail, and otherwise returns what it has to say.
using Checker = std::function<bool(const std::string& name, const std::function<std::string()>&)>;

void check_strategy(const Catalog& catalog, const Plugin& plugin, const std::string& options,
                    const Checker& check);
void check_schedule(const Plugin& plugin, const std::string& options, const Checker& check);
// These two are of an optimizer. The first returns whether it passed.
bool check_pieces(const Plugin& plugin, const std::string& options, const Checker& check);
void check_training(const Plugin& plugin, const std::string& options,
                    const std::filesystem::path& folder, const Checker& check);

}  // namespace snug
