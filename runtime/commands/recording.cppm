module;
#include <filesystem>
#include <optional>

export module snug.commands:recording;

import snug.config;
import snug.ranks;
import snug.report;
import snug.jobs;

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

}  // namespace snug

namespace snug {

/// Throws InputError if writing them would disturb the run's own files, or each other.
void require_nothing_replaced(const config::Run& run, const Recordings& files);

}  // namespace snug
