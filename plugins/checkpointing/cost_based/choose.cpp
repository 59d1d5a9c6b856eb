#include "choose.hpp"

#include <algorithm>
#include <cstddef>
#include <span>
#include <tuple>
#include <utility>

#include "estimator.hpp"

namespace snug::cost_based {
namespace {

/// A step that takes too much memory.
struct TightStep {
  std::uint32_t step;
  std::uint64_t excess;
};

struct Candidate {
  Estimate estimate;
  std::span<TightStep> tight_steps;  ///< those that it lowers
  double price;                      ///< per byte and tight step
  std::uint32_t idle_steps;
};

/// The steps above `level`. Where they are many, the highest of each run stands for the rest.
std::vector<TightStep> steps_above(const Trace& trace, std::uint64_t level) {
  constexpr std::size_t most_steps = 64;
  std::vector<TightStep> all;
  for (std::uint32_t step = 0; step < trace.memory.size(); ++step)
    if (trace.memory[step] > level) all.push_back({step, trace.memory[step] - level});

  const std::size_t run = all.size() / most_steps + 1;
  std::vector<TightStep> tight_steps;
  for (std::size_t first = 0; first < all.size(); first += run)
    tight_steps.push_back(std::ranges::max(
        std::span(all).subspan(first, std::min(run, all.size() - first)), {}, &TightStep::excess));
  return tight_steps;
}

/// The best first.
std::vector<Candidate> candidates_for(const sdk::Graph& graph, const Trace& trace,
                                      std::span<TightStep> tight_steps, Thresholds thresholds,
                                      sdk::DeadlinePoll& poll) {
  Estimator estimator(graph, trace);
  std::vector<Candidate> candidates;
  for (const Gap& gap : estimator.gaps()) {
    const std::span lowered(std::ranges::upper_bound(tight_steps, gap.from, {}, &TightStep::step),
                            std::ranges::lower_bound(tight_steps, gap.to, {}, &TightStep::step));
    if (lowered.empty()) continue;
    if (poll.out_of_time()) return {};
    std::optional<Estimate> estimate = estimator.estimate(gap, lowered.back().step);
    if (!estimate || estimate->drop.bytes < thresholds.least_bytes ||
        estimate->drop.cost_per_byte() > thresholds.most_cost_per_byte)
      continue;
    const double price = estimate->drop.cost_per_byte() / static_cast<double>(lowered.size());
    candidates.push_back({std::move(*estimate), lowered, price, gap.to - gap.from});
  }
  std::ranges::stable_sort(candidates, [](const Candidate& a, const Candidate& b) {
    return std::tie(a.price, b.idle_steps) < std::tie(b.price, a.idle_steps);
  });
  return candidates;
}

/// An estimate assumes that its sources stay, so no round may both drop a tensor and count on it.
class Conflicts {
 public:
  explicit Conflicts(const sdk::Graph& graph)
      : dropped_(graph.tensor_count()), counted_on_(graph.tensor_count()) {}

  bool admit(const Estimate& estimate) {
    const std::uint32_t tensor = estimate.drop.cuts.front().tensor;
    if (counted_on_[tensor] ||
        std::ranges::any_of(estimate.sources, [&](std::uint32_t id) { return dropped_[id]; }))
      return false;
    dropped_[tensor] = true;
    for (const std::uint32_t source : estimate.sources) counted_on_[source] = true;
    return true;
  }

 private:
  std::vector<bool> dropped_;
  std::vector<bool> counted_on_;
};

std::vector<Drop> choose(const sdk::Graph& graph, const Trace& trace,
                         std::span<TightStep> tight_steps, Thresholds thresholds,
                         sdk::DeadlinePoll& poll) {
  Conflicts conflicts(graph);
  std::vector<Drop> drops;
  for (Candidate& candidate : candidates_for(graph, trace, tight_steps, thresholds, poll)) {
    if (std::ranges::none_of(candidate.tight_steps, [](TightStep s) { return s.excess > 0; }) ||
        !conflicts.admit(candidate.estimate))
      continue;
    for (TightStep& tight : candidate.tight_steps)
      tight.excess -= std::min(tight.excess, candidate.estimate.drop.bytes);
    drops.push_back(std::move(candidate.estimate.drop));
  }
  return drops;
}

}  // namespace

std::vector<Drop> drops_within(const sdk::Graph& graph, const Trace& trace, Thresholds thresholds,
                               sdk::DeadlinePoll& poll) {
  const auto step = std::ranges::max_element(trace.memory) - trace.memory.begin();
  TightStep peak{static_cast<std::uint32_t>(step), trace.peak};
  return choose(graph, trace, {&peak, 1}, thresholds, poll);
}

std::vector<Drop> drops_down_to(const sdk::Graph& graph, const Trace& trace, std::uint64_t level,
                                sdk::DeadlinePoll& poll) {
  std::vector<TightStep> tight_steps = steps_above(trace, level);
  return choose(graph, trace, tight_steps, {}, poll);
}

}  // namespace snug::cost_based
