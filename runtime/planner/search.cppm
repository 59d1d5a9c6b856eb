module;
#include <optional>

module snug.planner:search;

import snug.planner;
import :candidates;
import :selector;

namespace snug {

/// The largest micro-batch that fits with nothing recomputed, if any does.
std::optional<Choice> find_plain(const PlanRequest& request, Candidates& candidates);

/// Tries the strategies at the sizes that look promising.
void find_fastest(PlanSelector& selector);

/// Depends on no budget, so that the minimum which it reports is found again.
Choice find_smallest(const PlanRequest& request, Candidates& candidates);

/// The fastest at the very budget that was given, or else the smallest.
Choice find_direct(const PlanRequest& request, Candidates& candidates);

/// The same, but more budget never gives a plan over 1% slower.
Choice find_monotonic(const PlanRequest& request, Candidates& candidates);

/// The fastest plan found that uses the request's tier, or else the smallest.
Choice find_offloaded(const PlanRequest& request, Candidates& candidates);
Workload on_tier(Workload workload, const TierTerms& tier);

/// Ends a search, and gives its choice the workload.
Outcome outcome_of(Choice choice, const PlanRequest& request, Candidates& candidates);

}  // namespace snug
