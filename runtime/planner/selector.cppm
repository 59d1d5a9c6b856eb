module;
#include <optional>
#include <set>
#include <vector>

module snug.planner:selector;

import snug.deadline;
import snug.planner;
import :candidates;

namespace snug {

/// What a strategy may allocate. The arena does not exist yet, so it can borrow some of that space.
Bytes workspace_within(Bytes budget);

/// Asks strategies for schedules, makes plans of them and keeps the best. Its choices have no
/// workload, since a copy in each would take more memory than all else in the search.
class PlanSelector {
 public:
  /// `Closest` is the fastest that fits, and until one does, the smallest.
  enum class Goal { Fastest, Smallest, Closest };

  /// No plan that costs less than `least_cost` may be the fastest.
  PlanSelector(const PlanRequest& request, Candidates& candidates, Goal goal, double least_cost = 0)
      : request_(request), candidates_(candidates), goal_(goal), least_cost_(least_cost) {}

  /// Returns whether the strategy gave a new best. One that refines starts from the best so far.
  bool try_strategy(const Plugin& strategy, Index micro_batch, const Deadline& deadline = {});

  /// The same for all strategies, with the request's tier. The best has no addresses yet. A survey
  /// asks for only a few schedules.
  void try_offloaded(Index micro_batch, bool is_survey);
  /// Gives it them, and hands it over.
  Choice place_offloaded_best();

  const PlanRequest& request() const { return request_; }
  Candidates& candidates() { return candidates_; }
  std::optional<Choice>& best() { return best_; }

 private:
  /// Its schedules are valid. There are none if the strategy fails and was not asked for by name.
  Answer answer_of(const Plugin& strategy, const Problem& problem, Question question);
  /// Spares a strategy the budgets that it has shown to be out of its reach.
  Answer recall_or_ask(const Plugin& strategy, Index micro_batch, Bytes budget,
                       const Deadline& deadline);
  Bytes workspace() const;

  Choice plan_in_memory(const Plugin& strategy, Index micro_batch, const Schedule& answer);
  /// Distinct answers, each with the first strategy that gave it.
  std::vector<Choice> answers_for_tier(Index micro_batch, bool is_survey);
  /// Adds an offload to a choice whose cost is that of its ops alone.
  void adopt(Choice& choice, const Problem& problem, Offload found, Bytes outside);
  OffloadRequest offload_request_for(const Choice& choice, Bytes outside) const;

  /// The same ops in another order cost the same, whatever their sums round to.
  bool is_faster(double cost) const { return !best_ || cost < best_->cost * (1 - 1e-9); }
  bool is_better(const Choice& choice) const;
  bool keep_if_better(Choice choice);

  const PlanRequest& request_;
  Candidates& candidates_;
  Goal goal_;
  double least_cost_;
  std::optional<Choice> best_;
  std::set<const Plugin*> failed_;
};

}  // namespace snug
