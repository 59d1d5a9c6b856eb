// Caching with the future known. Everything starts out in the tier whenever it is not in use, and
// the gaps between uses are then filled in, the most rewarding first, while they fit.
module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

module snug.offload;

import :holdings;

namespace snug {
namespace {

/// The bytes in the arena at each step, as a segment tree.
class Occupancy {
 public:
  explicit Occupancy(Index steps) : steps_(steps), nodes_(4 * steps + 1) {}

  Bytes peak(Index lower, Index upper) const { return peak(lower, upper, 1, 0, steps_); }
  void add(const Buffer& buffer) { add(buffer, 1, 0, steps_); }

 private:
  struct Node {
    Bytes all = 0;  ///< at every step under it
    Bytes most = 0;
  };

  Bytes peak(Index lower, Index upper, Index node, Index from, Index to) const {
    if (upper <= from || to <= lower) return std::numeric_limits<Bytes>::lowest();
    if (lower <= from && to <= upper) return nodes_[node].most;
    const Index middle = (from + to) / 2;
    return nodes_[node].all + std::max(peak(lower, upper, 2 * node, from, middle),
                                       peak(lower, upper, 2 * node + 1, middle, to));
  }

  void add(const Buffer& buffer, Index node, Index from, Index to) {
    if (buffer.upper <= from || to <= buffer.lower) return;
    if (buffer.lower <= from && to <= buffer.upper) {
      nodes_[node] = {nodes_[node].all + buffer.size, nodes_[node].most + buffer.size};
      return;
    }
    const Index middle = (from + to) / 2;
    add(buffer, 2 * node, from, middle);
    add(buffer, 2 * node + 1, middle, to);
    nodes_[node].most =
        nodes_[node].all + std::max(nodes_[2 * node].most, nodes_[2 * node + 1].most);
  }

  Index steps_;
  std::vector<Node> nodes_;
};

/// To keep a holding from one use to the next; or, with no use named, to give it a home.
struct Candidate {
  std::size_t holding;
  std::optional<std::size_t> use;
  double benefit;
};

class Chooser {
 public:
  Chooser(const std::vector<Holding>& holdings, const Lifetimes& lifetimes)
      : holdings_(holdings), steps_(std::ssize(lifetimes.steps)), occupancy_(steps_) {
    for (const Holding& holding : holdings) {
      const Buffer life =
          holding.buffer ? lifetimes.buffers[*holding.buffer] : Buffer{holding.size, 0, steps_};
      Residency& residency =
          residency_.emplace_back(std::vector<bool>(holding.uses.size(), !holding.movable),
                                  !holding.buffer && !holding.movable);
      occupancy_.add(life);
      if (!holding.movable) continue;
      for (const Buffer& gap : absences(holding, residency))
        occupancy_.add({-gap.size, gap.lower, gap.upper});
    }
  }

  void consider(const Candidate& candidate, Bytes limit) {
    const Holding& holding = holdings_[candidate.holding];
    Residency& residency = residency_[candidate.holding];
    if (residency.always) return;
    const std::vector<Buffer> gaps = candidate.use ? std::vector{gap_after(holding, *candidate.use)}
                                                   : absences(holding, residency);
    const auto fits = [&](const Buffer& gap) {
      return gap.lower == gap.upper || occupancy_.peak(gap.lower, gap.upper) + gap.size <= limit;
    };
    if (!std::ranges::all_of(gaps, fits)) return;
    for (const Buffer& gap : gaps) occupancy_.add(gap);
    if (candidate.use)
      residency.until_next[*candidate.use] = true;
    else
      residency = {std::vector<bool>(holding.uses.size(), true), true};
  }

  std::vector<Residency> take() { return std::move(residency_); }

 private:
  static Buffer gap_after(const Holding& holding, std::size_t use) {
    return {holding.size, holding.uses[use].step + 1, holding.uses[use + 1].step};
  }

  std::vector<Buffer> absences(const Holding& holding, const Residency& residency) const {
    if (holding.uses.empty()) return {{holding.size, 0, steps_}};
    std::vector<Buffer> gaps;
    if (!holding.buffer)
      gaps = {{holding.size, 0, holding.uses.front().step},
              {holding.size, holding.uses.back().step + 1, steps_}};
    for (std::size_t use = 0; use + 1 < holding.uses.size(); ++use)
      if (!residency.until_next[use]) gaps.push_back(gap_after(holding, use));
    return gaps;
  }

  const std::vector<Holding>& holdings_;
  Index steps_;
  Occupancy occupancy_;
  std::vector<Residency> residency_;
};

/// The benefit is the transfer time that is saved for each byte, discounted for its length.
void add_candidates(const Holding& holding, std::size_t index, const OffloadRequest& request,
                    Index steps, double time_weight, std::vector<Candidate>& candidates) {
  const auto runs = [&](const Holding::Use& use) { return use.updates ? 1 : request.passes; };
  const auto benefit = [&](Index transfers, Index length) {
    return static_cast<double>(transfers) * request.link.seconds_for(holding.size) /
           static_cast<double>(holding.size) / std::pow(static_cast<double>(length), time_weight);
  };
  Index stores = 0;
  Index loads = runs(holding.uses.front());
  for (std::size_t use = 0; use < holding.uses.size(); ++use) {
    if (holding.uses[use].output) stores = std::max(stores, runs(holding.uses[use]));
    if (use + 1 == holding.uses.size()) break;
    const Holding::Use& next = holding.uses[use + 1];
    const Index length = next.step - holding.uses[use].step;
    candidates.push_back({index, use, benefit(stores + runs(next), length)});
    if (length > steps / 16) loads += runs(next);  // a shorter gap is kept with or without a home
  }
  if (!holding.buffer && !holding.must_offload)
    candidates.push_back({index, std::nullopt, benefit(stores + loads, steps)});
}

}  // namespace

std::vector<Residency> choose_residency(const std::vector<Holding>& holdings,
                                        const Lifetimes& lifetimes, const OffloadRequest& request,
                                        Bytes limit, double time_weight) {
  std::vector<Candidate> candidates;
  for (std::size_t index = 0; index < holdings.size(); ++index)
    if (holdings[index].movable && !holdings[index].uses.empty())
      add_candidates(holdings[index], index, request, std::ssize(lifetimes.steps), time_weight,
                     candidates);
  std::ranges::stable_sort(candidates, std::greater{}, &Candidate::benefit);

  Chooser chooser(holdings, lifetimes);
  for (const Candidate& candidate : candidates) chooser.consider(candidate, limit);
  return chooser.take();
}

}  // namespace snug
