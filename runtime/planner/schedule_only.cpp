// The search for a schedule without addresses, perhaps against the clock.
module;
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.planner;

import :candidates;
import :search;
import :selector;

namespace snug {
namespace {

constexpr int tries_when_quick = 3;

Choice find_in_time(PlanRequest request, Candidates& candidates, const Deadline& deadline) {
  PlanSelector selector(request, candidates, PlanSelector::Goal::Closest);
  std::optional<Choice>& best = selector.best();
  const auto fits = [&] { return best && best->bytes <= request.budget; };

  // Each but the last may take half of the time that is left, so that a slow one starves no other.
  const auto try_in_turn = [&](const Strategies& strategies) {
    for (const Plugin* strategy : strategies) {
      if (best && (deadline.passed() || (fits() && !candidates.recomputes(*best)))) return;
      selector.try_strategy(*strategy, 1, deadline.share(strategy == strategies.back() ? 1 : 0.5));
    }
  };
  Strategies all;
  for (const Strategies* group : {&candidates.fixed, &candidates.budgeted, &candidates.refining})
    all.insert(all.end(), group->begin(), group->end());
  const Deadline halfway = deadline.share(0.5);
  try_in_turn(all);

  // While nothing fits, the refining strategies try other seeds. If a few tries take under half of
  // the time, time is not what they lack. Otherwise they go on to the deadline.
  const auto promising = [&](int tries) {
    return !candidates.refining.empty() && !candidates.proven_infeasible && !deadline.passed() &&
           (tries < tries_when_quick || halfway.overdue());
  };
  for (int tries = 1; !fits() && promising(tries); ++tries) {
    ++request.seed;
    try_in_turn(candidates.refining);
  }
  return best ? std::move(*best) : find_smallest(request, candidates);
}

}  // namespace

Outcome find_schedule(const Catalog& catalog, const Problem& problem, Bytes budget,
                      const ScheduleOptions& options) {
  const PlanRequest request{.workload = [&](Index) { return Workload{problem}; },
                            .budget = budget,
                            .strategy = options.strategy,
                            .options = options.options,
                            .reorder = false,
                            .addresses = false,
                            .effort = options.effort,
                            .workspace = options.workspace};
  Candidates candidates(catalog, request);
  return outcome_of(options.deadline ? find_in_time(request, candidates, *options.deadline)
                                     : find_direct(request, candidates),
                    request, candidates);
}

}  // namespace snug
