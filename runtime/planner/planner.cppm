// The search for the fastest plan that fits. It holds no strategy; it asks the plugins.
module;
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

export module snug.planner;

import snug.deadline;
export import snug.offload;
export import snug.plugins;
export import snug.schedule;
export import snug.verify;

export namespace snug {

/// A program at one micro-batch size.
struct Workload {
  Problem problem;
  Bytes overhead = 0;  ///< what it takes outside the arena
};

/// A tier that a plan may use, where that costs less than recomputing or nothing else fits.
struct TierTerms {
  Link link;
  Bytes alignment = 1;
  Bytes overhead = 0;
  Bytes search_bytes_per_op = 0;  ///< that the search for a fast plan takes while it lasts
  bool carries = false;           ///< gradients are read even after a batch's last micro-batch
  bool may_be_layer_major = false;
  Bytes least_tile_bytes = OffloadRequest{}.least_tile_bytes;
  std::optional<Bytes> free_bytes;  ///< a plan that fits in memory beats one that needs more
};

struct PlanRequest {
  std::function<Workload(Index micro_batch)> workload;
  Index batch = 1;
  std::optional<Index> micro_batch;  ///< none lets the planner choose
  Index micro_batch_unit = 1;        ///< it chooses a multiple of this, or the whole batch
  bool prefers_split = false;        ///< it chooses the whole batch only if nothing else fits
  Bytes budget = 0;                  ///< for the arena, the overhead and the plan's own steps
  Bytes bytes_per_step = 0;
  std::optional<std::string> strategy;  ///< none tries all that need no options
  std::string options = "{}";
  Sharing sharing;
  bool reorder = true;
  bool addresses = true;  ///< false bounds the live bytes alone, and places nothing
  std::uint64_t seed = 0;
  double effort = 0;               ///< of a strategy that refines; see snug_plan_request
  std::optional<Bytes> workspace;  ///< for each strategy; by default, part of the budget
  std::optional<TierTerms> tier;
};

struct Choice {
  Index micro_batch = 0;
  std::string strategy;
  Workload workload;
  Schedule answer;    ///< as the strategy gave it
  Schedule schedule;  ///< as it will run; its order is verified
  Plan plan;
  Bytes bytes = 0;                 ///< of the budget
  double cost = 0;                 ///< of a whole batch, with the wear of any tier
  std::optional<Offload> offload;  ///< with one, the problem has the tier's alignment

  bool recomputes() const { return schedule.size() > workload.problem.ops.size(); }
};

struct Outcome {
  /// The fastest that fits. If none does, the smallest, which any budget that holds it will find.
  Choice choice;
  bool fits = false;
  bool proven_infeasible = false;     ///< the last strategy asked says that it cannot fit
  std::vector<std::string> warnings;  ///< about plugins that were passed over
};

/// With no strategy named, more budget never gives a plan that is over 1% slower. That spreads the
/// effort over several budgets, and may leave a little of this one unused.
/// Throws InputError if a strategy that was asked for by name fails or gives a wrong answer.
Outcome find_plan(const Catalog& catalog, const PlanRequest& request);

/// As in PlanRequest.
struct ScheduleOptions {
  std::optional<std::string> strategy;
  std::string options = "{}";
  double effort = 0;
  std::optional<Bytes> workspace;
  /// With one, the answer may differ from run to run, and the smallest is only the smallest seen.
  std::optional<Deadline> deadline;
};

/// For a host that allocates for itself: the cheapest schedule whose live and persistent bytes fit
/// the budget, or else the smallest. It is not reordered, and the choice has no plan.
Outcome find_schedule(const Catalog& catalog, const Problem& problem, Bytes budget,
                      const ScheduleOptions& options);

/// The cost of a batch: the update once, and the rest for each micro-batch.
double batch_cost(const Problem& problem, const Schedule& schedule, Index batch, Index micro_batch);

/// The most bytes live at once, beside the persistent tensors, with nothing recomputed.
Bytes plain_peak(const PlanRequest& request, const Problem& problem);

/// Moves each op that frees more than it takes to the earliest step at which it still does. That
/// updates a parameter as soon as its gradient is complete, where nothing else needs the gradient.
Schedule reordered(const Problem& problem, const Schedule& schedule);

/// Moves each update op to the earliest step, where its operands are likely still in the arena.
Schedule updating_early(const Problem& problem, const Schedule& schedule);

/// For one batch of a program, in `capacity` bytes.
OffloadRequest offload_request(const PlanRequest& request, Index micro_batch, Bytes capacity);

}  // namespace snug
