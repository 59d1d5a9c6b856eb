module;
#include <optional>
#include <span>
#include <vector>

export module snug.trainer:fit;

import snug.config;
import snug.graph;
import snug.planner;
import snug.report;
import :engine;
import :jobs;
import :programs;

export namespace snug {

/// Programs that share one arena.
struct Fit {
  PlannedProgram main;
  std::vector<PlannedProgram> forward_programs;
  PlanReport report;
};

struct FitRequest {
  std::span<const Program> main;
  /// Siblings of `main` that only go forward, to run between its batches.
  std::vector<std::span<const Program>> forward_programs;
  Index batch = 1;  ///< the largest that one rank gets
  std::optional<Index> micro_batch;
  /// Even where one micro-batch holds the batch, and while the siblings run.
  bool keeps_gradients = false;
  config::Checkpointing checkpointing;
  Index prefetch = 0;        ///< micro-batches
  Bytes other_bytes = 0;     ///< that the run will allocate outside the arena
  int ranks_on_host = 1;     ///< which share what is free there
  Bytes later_resident = 0;  ///< what a later start in the same budget may hold beyond this one
};

/// The run's accumulation schedule, at its start.
BatchSchedule schedule_of(const config::Run& run, const Catalog& catalog);

/// For batches of up to `samples`. It pins the micro-batch of a model that mixes samples, since
/// only the config may split that model's batch.
FitRequest training_request(const config::Run& run, std::span<const Program> programs,
                            const BatchSchedule& batches, Index samples, const Listener& listener);

}  // namespace snug

namespace snug {

/// All but the budget. Ops are timed within `room`, if their costs are to be measured.
PlanRequest plan_request(const config::Run& run, const FitRequest& request, Bytes room,
                         const Listener& listener);

/// `outside` is what is needed beside the choice's own bytes.
Fit verified_fit(const FitRequest& request, const PlanRequest& search, const Choice& choice,
                 Bytes outside);

/// Gives `listener.laid_out` the main program's plan.
void show_layout(const FitRequest& request, const PlanRequest& search, const Fit& fit,
                 const Listener& listener);

/// The parts of a report that follow from the plan alone.
PlanReport explain(const PlanRequest& request, const Choice& choice, Bytes outside);

}  // namespace snug
