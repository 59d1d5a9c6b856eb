#include "choose.hpp"

#include <algorithm>
#include <cstddef>
#include <span>
#include <tuple>
#include <utility>

#include "appraiser.hpp"

namespace snug::cost_based {
namespace {

/// A step that takes too much memory.
struct Summit {
  std::uint32_t step;
  std::uint64_t excess;
};

struct Candidate {
  Quote quote;
  std::span<Summit> summits;  ///< those that it lowers
  double price;               ///< per byte and summit
  std::uint32_t idle_steps;
};

/// The steps above `level`. Where they are many, the highest of each run stands for the rest.
std::vector<Summit> summits_above(const Trace& trace, std::uint64_t level) {
  constexpr std::size_t most_summits = 64;
  std::vector<Summit> all;
  for (std::uint32_t step = 0; step < trace.memory.size(); ++step)
    if (trace.memory[step] > level) all.push_back({step, trace.memory[step] - level});

  const std::size_t run = all.size() / most_summits + 1;
  std::vector<Summit> summits;
  for (std::size_t first = 0; first < all.size(); first += run)
    summits.push_back(std::ranges::max(
        std::span(all).subspan(first, std::min(run, all.size() - first)), {}, &Summit::excess));
  return summits;
}

/// The best first.
std::vector<Candidate> candidates_for(const sdk::Graph& graph, const Trace& trace,
                                      std::span<Summit> summits, Thresholds thresholds,
                                      sdk::DeadlinePoll& poll) {
  Appraiser appraiser(graph, trace);
  std::vector<Candidate> candidates;
  for (const Gap& gap : appraiser.gaps()) {
    const std::span lowered(std::ranges::upper_bound(summits, gap.from, {}, &Summit::step),
                            std::ranges::lower_bound(summits, gap.to, {}, &Summit::step));
    if (lowered.empty()) continue;
    if (poll.out_of_time()) return {};
    std::optional<Quote> quote = appraiser.quote(gap, lowered.back().step);
    if (!quote || quote->drop.bytes < thresholds.least_bytes ||
        quote->drop.cost_per_byte() > thresholds.most_cost_per_byte)
      continue;
    const double price = quote->drop.cost_per_byte() / static_cast<double>(lowered.size());
    candidates.push_back({std::move(*quote), lowered, price, gap.to - gap.from});
  }
  std::ranges::stable_sort(candidates, [](const Candidate& a, const Candidate& b) {
    return std::tie(a.price, b.idle_steps) < std::tie(b.price, a.idle_steps);
  });
  return candidates;
}

/// A quote assumes that its sources stay, so no round may both drop a tensor and count on it.
class Claims {
 public:
  explicit Claims(const sdk::Graph& graph)
      : dropped_(graph.tensor_count()), counted_on_(graph.tensor_count()) {}

  bool admit(const Quote& quote) {
    const std::uint32_t tensor = quote.drop.cuts.front().tensor;
    if (counted_on_[tensor] ||
        std::ranges::any_of(quote.sources, [&](std::uint32_t id) { return dropped_[id]; }))
      return false;
    dropped_[tensor] = true;
    for (const std::uint32_t source : quote.sources) counted_on_[source] = true;
    return true;
  }

 private:
  std::vector<bool> dropped_;
  std::vector<bool> counted_on_;
};

std::vector<Drop> choose(const sdk::Graph& graph, const Trace& trace, std::span<Summit> summits,
                         Thresholds thresholds, sdk::DeadlinePoll& poll) {
  Claims claims(graph);
  std::vector<Drop> drops;
  for (Candidate& candidate : candidates_for(graph, trace, summits, thresholds, poll)) {
    if (std::ranges::none_of(candidate.summits, [](Summit s) { return s.excess > 0; }) ||
        !claims.admit(candidate.quote))
      continue;
    for (Summit& summit : candidate.summits)
      summit.excess -= std::min(summit.excess, candidate.quote.drop.bytes);
    drops.push_back(std::move(candidate.quote.drop));
  }
  return drops;
}

}  // namespace

std::vector<Drop> drops_within(const sdk::Graph& graph, const Trace& trace, Thresholds thresholds,
                               sdk::DeadlinePoll& poll) {
  const auto step = std::ranges::max_element(trace.memory) - trace.memory.begin();
  Summit peak{static_cast<std::uint32_t>(step), trace.peak};
  return choose(graph, trace, {&peak, 1}, thresholds, poll);
}

std::vector<Drop> drops_down_to(const sdk::Graph& graph, const Trace& trace, std::uint64_t level,
                                sdk::DeadlinePoll& poll) {
  std::vector<Summit> summits = summits_above(trace, level);
  return choose(graph, trace, summits, {}, poll);
}

}  // namespace snug::cost_based
