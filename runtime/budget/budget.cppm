// The accounts of a budget, and the plan that fits them.
module;
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

export module snug.budget;

import snug.config;
import snug.planner;
import snug.programs;
import snug.report;

export namespace snug {

/// What Snug may add to a host's process.
struct Share {
  Bytes budget = 0;
  std::span<std::byte> arena;  ///< the host's buffer, if it has one
};

/// What a trainer's client knows of the budget.
struct BudgetTerms {
  std::optional<Share> share;  ///< none holds the whole process to the run's budget
  Index prefetch = 0;          ///< micro-batches
  Bytes other_bytes = 0;       ///< that the client will allocate
  Bytes later_resident = 0;    ///< what a later start in the same budget may hold beyond this one
  bool fills_budget = true;    ///< what a plan leaves of it may keep weights packed
  /// Gets each plan that is chosen or refused, before its arena exists. It may be empty.
  std::function<void(const Layout&)> laid_out;
};

/// Programs that share one arena.
struct Fit {
  std::vector<PlannedProgram> programs;  ///< the main one, and then the forward ones
  PlanReport report;
  Bytes resident = 0;    ///< of a whole process, before it planned
  Bytes kept_bytes = 0;  ///< at the start of a host's arena, where every plan has the same tensors
};

struct FitRequest {
  /// Siblings of `main` that only go forward, to run between its batches.
  struct Forward {
    const Program* program;
    Index micro_batch = 0;  ///< the most that is of use, if that may pass the main one
  };

  const Program* main;
  std::vector<Forward> forward;
  Index batch = 1;  ///< the largest that one rank gets
  std::optional<Index> micro_batch;
  /// Even where one micro-batch holds the batch, and while the siblings run.
  bool keeps_gradients = false;
  /// Rows of unlike lengths need several micro-batches, however many samples one may hold.
  bool mixes_lengths = false;
  bool is_pinned = false;  ///< the run itself gives the micro-batch
  bool may_pack = false;   ///< no host can change a weight unnoticed, so packed copies may be kept
  config::Checkpointing checkpointing;
  Bytes link_bytes = 0;   ///< that talking to other ranks will allocate
  int ranks_on_host = 1;  ///< which share what is free there
  /// That of an earlier Fit, so that what its planning left is not set aside twice.
  std::optional<Bytes> resident;
  BudgetTerms terms;
  Notice notice;
};

/// The run's accumulation schedule, at its start.
BatchSchedule schedule_of(const config::Run& run, const Catalog& catalog);

/// For batches of up to `samples`. It pins the micro-batch of a model that mixes samples, since
/// only the config may split that model's batch.
FitRequest training_request(const config::Run& run, const Program& program,
                            const BatchSchedule& batches, Index samples, const Notice& notice);

// The two ways to keep the accounts. Each throws BudgetError if nothing fits.

/// For the whole process, whose size it measures: call it once everything but the arena is in
/// place.
Fit fit_process(const config::Run& run, const Catalog& catalog, const FitRequest& request);
/// For a share of a host. The host's own memory moves as it likes, so nothing is measured, and one
/// request always gets the same plan.
Fit fit_share(const config::Run& run, const Catalog& catalog, const FitRequest& request);

}  // namespace snug

namespace snug {

/// All but the budget. Ops are timed within `room`, if their costs are to be measured.
PlanRequest plan_request(const config::Run& run, const FitRequest& request, Bytes room);

/// `outside` is what is needed beside the choice's own bytes.
Fit verified_fit(const FitRequest& request, const PlanRequest& search, const Choice& choice,
                 Bytes outside);

/// The problem at the alignment that the plan was made for.
Problem aligned_for(const Plan& plan, Problem problem);

/// Checks that the disk has room for a plan that uses it. Unless the run gives its speed, this
/// measures it for the estimate of time. The plan does not depend on that, so that it repeats.
void time_the_disk(const config::Run& run, const FitRequest& fit_request, const PlanRequest& search,
                   Fit& fit);

/// Spends what the plan leaves of its budget, and of the free memory, on keeping the main program's
/// weights packed.
void add_packed_weights(const FitRequest& request, Fit& fit);

/// Gives `laid_out` the main program's plan.
void show_layout(const FitRequest& request, const PlanRequest& search, const Fit& fit);

/// The parts of a report that follow from the plan alone.
PlanReport explain(const PlanRequest& request, const Choice& choice, Bytes outside);

}  // namespace snug
