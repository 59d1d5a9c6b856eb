// Strategies are heuristics, and one may well do better with a little less memory than with a
// little more. To hide that, they are only ever asked about the points of a fixed grid of budgets,
// which is searched by bisection. Any two budgets share their path down to one point that lies
// between them. The larger may use that point's plan, and below the point a plan that beats it by
// more than the tolerance is refused. So the larger budget's plan is never slower by more than
// that.
module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

module snug.planner;

import :candidates;
import :search;
import :selector;

namespace snug {
namespace {

constexpr double tolerance = 1.0099;
constexpr int depth = 7;
/// An interval whose ends cost this nearly the same is not worth dividing.
constexpr double flat = 1.003;

/// Geometric in what a plan needs beyond `fixed`, which is how the cost varies.
Bytes middle_of(Bytes low, Bytes high, Bytes fixed) {
  const auto above = [&](Bytes bytes) { return static_cast<double>(bytes - fixed + 1); };
  return fixed + static_cast<Bytes>(std::sqrt(above(low) * above(high)));
}

}  // namespace

Choice find_monotonic(const PlanRequest& request, Candidates& candidates) {
  // Plans that recompute nothing get faster with every byte, so they need no grid.
  std::optional<Choice> best = find_plain(request, candidates);
  const Size whole = candidates.size(candidates.micro_batches.back());
  if (best && best->cost <= whole.least_cost * tolerance) return std::move(*best);

  Choice low_plan = find_smallest(request, candidates);
  if (low_plan.bytes > request.budget) return std::move(best ? *best : low_plan);
  if (!best || low_plan.cost < best->cost) best = low_plan;

  // The interval of the grid that holds the budget.
  Bytes low = low_plan.bytes;
  Bytes high = std::max(whole.plain, low);
  double high_cost = whole.least_cost;
  double least_cost = 0;  // that a plan inside it may have
  const Bytes fixed = candidates.size(low_plan.micro_batch).persistent;

  PlanRequest point = request;
  point.effort /= depth;
  point.workspace = workspace_within(low);  // a point may be far above the budget
  const auto plan_at = [&](Bytes budget) {
    point.budget = budget;
    PlanSelector selector(point, candidates, PlanSelector::Goal::Fastest, least_cost);
    selector.best() = low_plan;
    find_fastest(selector);
    return std::move(*selector.best());
  };
  const auto beats = [&](const Choice& plan, const Choice& other) {
    return plan.bytes <= request.budget && plan.cost < other.cost;
  };

  // Below the first point, where the minimum lies, the path has only points above the budget. If
  // the nearest of them gives nothing that fits, the others are not worth their time.
  Bytes first = high;
  for (int level = 0; level < depth; ++level) first = middle_of(low, first, fixed);
  if (request.budget < first && low_plan.cost > high_cost * flat) {
    const auto known = candidates.smallest_answers;  // the path must not depend on this probe
    if (!beats(plan_at(first), low_plan)) return std::move(*best);
    candidates.smallest_answers = known;
  }

  for (int level = 0; level < depth; ++level) {
    if (low_plan.cost <= high_cost * flat || best->cost <= least_cost) break;
    Choice plan = plan_at(middle_of(low, high, fixed));
    if (beats(plan, *best)) best = plan;
    if (point.budget <= request.budget) {
      low = point.budget;
      low_plan = std::move(plan);
    } else {
      high = point.budget;
      high_cost = plan.cost;
      least_cost = std::max(least_cost, plan.cost / tolerance);
    }
  }
  return std::move(*best);
}

}  // namespace snug
