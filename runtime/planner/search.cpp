module;
#include <algorithm>
#include <cstdint>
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

using Goal = PlanSelector::Goal;

/// How many of the sizes fit with nothing recomputed. The whole batch is left out: it alone holds
/// no gradients between micro-batches, so it may fit where a smaller one does not.
Index count_plain_sizes(Candidates& candidates, Bytes budget) {
  const std::vector<Index>& sizes = candidates.micro_batches;
  const auto fits = [&](Index samples) { return candidates.size(samples).plain <= budget; };
  return std::partition_point(sizes.begin(), sizes.end() - 1, fits) - sizes.begin();
}

/// Passes over a size that cannot fit, or cannot be enough faster to be worth the search.
bool try_if_promising(PlanSelector& selector, const Strategies& strategies, Index micro_batch) {
  const Size size = selector.candidates().size(micro_batch);
  const std::optional<Choice>& best = selector.best();
  bool improved = false;
  for (const Plugin* strategy : strategies)
    if (size.fixed <= selector.request().budget && (!best || size.least_cost < best->cost * 0.998))
      improved = selector.try_strategy(*strategy, micro_batch) || improved;
  return improved;
}

void refine(PlanSelector& selector) {
  const Candidates& candidates = selector.candidates();
  const Index samples =
      selector.best() ? selector.best()->micro_batch : candidates.micro_batches[0];
  for (const Plugin* strategy : candidates.refining) selector.try_strategy(*strategy, samples);
}

/// The better of a choice that stays in memory and one that uses the tier.
Choice or_offloaded(Choice choice, const PlanRequest& request, Candidates& candidates) {
  constexpr double worth_the_disk = 0.98;
  const bool fits = choice.bytes <= request.budget;
  const double least_cost = candidates.size(candidates.micro_batches.back()).least_cost;
  if (fits && least_cost > choice.cost * worth_the_disk) return choice;
  Choice offloaded = find_offloaded(request, candidates);
  const bool is_better = fits ? offloaded.bytes <= request.budget &&
                                    offloaded.cost < choice.cost * worth_the_disk &&
                                    offloaded.plan.offloading.disk_bytes() <=
                                        request.tier->free_bytes.value_or(INT64_MAX)
                              : offloaded.bytes < choice.bytes;
  return std::move(is_better ? offloaded : choice);
}

}  // namespace

Bytes plain_peak(const PlanRequest& request, const Problem& problem) {
  const Schedule order = baseline(problem);
  return peak_of(problem, request.reorder ? reordered(problem, order) : order, request.sharing);
}

std::optional<Choice> find_plain(const PlanRequest& request, Candidates& candidates) {
  const std::vector<Index>& sizes = candidates.micro_batches;
  PlanSelector selector(request, candidates, Goal::Fastest);
  if (candidates.size(sizes.back()).plain <= request.budget)
    try_if_promising(selector, candidates.fixed, sizes.back());
  if (!selector.best())
    for (Index count = count_plain_sizes(candidates, request.budget);
         count > 0 && !selector.best();)
      try_if_promising(selector, candidates.fixed, sizes[--count]);
  return std::move(selector.best());
}

// Smaller micro-batches are slower, and larger ones need more recomputed. So the best lies at or a
// little above the largest size that fits with nothing recomputed, and the search climbs from there
// until it stops gaining.
void find_fastest(PlanSelector& selector) {
  Candidates& candidates = selector.candidates();
  const auto try_size = [&](Index index) {
    const Index samples = candidates.micro_batches[index];
    const bool improved = try_if_promising(selector, candidates.fixed, samples);
    return try_if_promising(selector, candidates.budgeted, samples) || improved;
  };
  const Index whole = std::ssize(candidates.micro_batches) - 1;
  const Index start =
      std::max<Index>(count_plain_sizes(candidates, selector.request().budget) - 1, 0);
  constexpr int patience = 2;
  for (Index index = start, misses = 0; index < whole && misses < patience; ++index)
    misses = try_size(index) ? 0 : misses + 1;
  try_size(whole);
  // A strategy that recomputes even with room to spare may fit only lower down.
  const std::optional<Choice>& best = selector.best();
  for (Index index = start; index > 0 && !best;) try_size(--index);

  if (!best || selector.request().strategy || candidates.recomputes(*best)) refine(selector);
}

Choice find_smallest(const PlanRequest& request, Candidates& candidates) {
  // One sample has the least activations, and the whole batch holds no gradients. What one of them
  // needs whatever its schedule may be more than all that the other does.
  std::vector sizes{candidates.size(candidates.micro_batches.front())};
  if (candidates.micro_batches.size() > 1)
    sizes.push_back(candidates.size(candidates.micro_batches.back()));
  std::ranges::stable_sort(sizes, {}, &Size::floor);

  PlanSelector selector(request, candidates, Goal::Smallest);
  const std::optional<Choice>& best = selector.best();
  for (const Size& size : sizes)
    for (const Strategies* group : {&candidates.fixed, &candidates.budgeted})
      for (const Plugin* strategy : *group)
        if (!best || size.floor < best->bytes) selector.try_strategy(*strategy, size.micro_batch);
  refine(selector);
  if (!best)
    throw InputError(request.strategy
                         ? "plugin \"" + *request.strategy + "\" found no schedule"
                         : "no checkpointing plugin gave a schedule; see `snug plugins`");
  return std::move(*selector.best());
}

Choice find_direct(const PlanRequest& request, Candidates& candidates) {
  PlanSelector selector(request, candidates, Goal::Fastest);
  find_fastest(selector);
  if (!selector.best()) {
    selector.best() = find_smallest(request, candidates);
    if (selector.best()->bytes <= request.budget) refine(selector);
  }
  return std::move(*selector.best());
}

Outcome outcome_of(Choice choice, const PlanRequest& request, Candidates& candidates) {
  choice.workload = candidates.take_workload(choice.micro_batch);
  if (choice.offload) choice.workload = on_tier(std::move(choice.workload), *request.tier);
  if (request.strategy) choice.strategy = *request.strategy;
  const bool fits = choice.bytes <= request.budget;
  return {std::move(choice), fits, candidates.proven_infeasible, candidates.warnings};
}

Outcome find_plan(const Catalog& catalog, const PlanRequest& request) {
  Candidates candidates(catalog, request);
  const auto search = [&] {
    Choice choice = (request.strategy ? find_direct : find_monotonic)(request, candidates);
    return request.tier ? or_offloaded(std::move(choice), request, candidates) : choice;
  };
  const bool defers_whole = request.prefers_split && candidates.micro_batches.size() > 1;
  if (defers_whole) candidates.micro_batches.pop_back();
  Choice choice = search();
  if (defers_whole && choice.bytes > request.budget) {
    candidates.micro_batches = {request.batch};
    if (Choice whole = search(); whole.bytes < choice.bytes) choice = std::move(whole);
  }
  return outcome_of(std::move(choice), request, candidates);
}

}  // namespace snug
