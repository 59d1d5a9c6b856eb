module;
#include <optional>
#include <set>
#include <string>
#include <vector>

module snug.planner:contest;

import snug.deadline;
import snug.planner;

namespace snug {

/// A program at one micro-batch size, and what it needs whatever the schedule.
struct Size {
  Size(const PlanRequest& request, Index samples);

  Index micro_batch;
  Workload workload;
  Bytes fixed;        ///< persistent tensors and overhead
  Bytes room;         ///< what the budget leaves for the rest
  double least_cost;  ///< with nothing recomputed
};

/// What a strategy may allocate. The arena does not exist yet, so it can borrow some of that space.
Bytes workspace_within(Bytes budget);

/// The same ops in another order cost the same, whatever their sums round to.
inline bool costs_less(double cost, double other) { return cost < other * (1 - 1e-9); }

/// Puts questions to strategies, judges their answers and keeps the winner.
class Contest {
 public:
  /// `Closest` is the fastest that fits, and until one does, the smallest.
  enum class Goal { Fastest, Smallest, Closest };

  /// `outcome` collects the warnings, which outlive one contest. No plan that costs less than
  /// `least_cost` may be the fastest.
  Contest(const PlanRequest& request, Goal goal, Outcome& outcome, double least_cost = 0)
      : request_(request), goal_(goal), outcome_(outcome), least_cost_(least_cost) {}

  /// Returns whether the strategy took the lead. One that refines starts from the leader.
  bool enter(const Plugin& strategy, const Size& size, const Deadline& deadline = {});

  const PlanRequest& request() const { return request_; }
  std::optional<Choice>& leader() { return leader_; }
  /// Whether a plan of that cost would be enough faster to be worth looking for.
  bool can_improve(double cost) const { return !leader_ || cost < leader_->cost * 0.998; }

  /// Its schedules are valid. There are none if the strategy fails and was not asked for by name.
  Answer answer_of(const Plugin& strategy, const Size& size, Bytes budget,
                   const Deadline& deadline = {});

 private:
  /// Returns the budget that the answer leaves unused, which is negative if it does not fit.
  Bytes judge(const Plugin& strategy, const Size& size, const Schedule& answer);

  const PlanRequest& request_;
  Goal goal_;
  Outcome& outcome_;
  double least_cost_;
  std::optional<Choice> leader_;
  Index changes_of_lead_ = 0;
  std::set<const Plugin*> failed_;
};

}  // namespace snug
