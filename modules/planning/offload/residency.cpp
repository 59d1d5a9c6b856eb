// Caching with the future known. Everything starts out in the tier whenever no op needs it whole,
// and those gaps are then filled in, the most rewarding first, while they fit.
module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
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

/// To keep a holding in the arena for some steps.
struct Candidate {
  enum class Kind : std::uint8_t { UntilNext, ForTheSweep, Home };

  Kind kind;
  std::size_t holding;
  std::size_t use;  ///< the first that it concerns
  double benefit;
};

class Chooser {
 public:
  Chooser(const Holdings& holdings, const Boundaries& boundaries)
      : holdings_(holdings), boundaries_(boundaries), occupancy_(holdings.steps()) {
    for (const Holding& holding : holdings.all) {
      const bool stays = !holding.movable;
      Residency& residency =
          residency_.emplace_back(std::vector<Residency::Use>(), !holding.buffer && stays);
      for (const Holding::Use& use : holding.uses)
        residency.uses.push_back({use.streamed_bytes == 0, stays});
      occupancy_.add(holding.buffer ? holdings.plain.buffers[*holding.buffer]
                                    : Buffer{holding.size, 0, holdings.steps()});
      for (const Buffer& gap :
           absences_.emplace_back(stays ? std::vector<Buffer>() : absences(holding)))
        occupancy_.add({-gap.size, gap.lower, gap.upper});
    }
  }

  void consider(const Candidate& candidate, Bytes limit) {
    using enum Candidate::Kind;
    const std::vector<Holding::Use>& uses = holdings_.all[candidate.holding].uses;
    const Index step = uses[candidate.use].step;
    Buffer span{0, 0, holdings_.steps()};
    if (candidate.kind == UntilNext) span = {0, step, uses[candidate.use + 1].step + 1};
    if (candidate.kind == ForTheSweep) span = boundaries_.around(step);
    if (!fill(absences_[candidate.holding], span, limit)) return;

    Residency& residency = residency_[candidate.holding];
    residency.always = residency.always || candidate.kind == Home;
    for (std::size_t use = candidate.use; use < uses.size() && uses[use].step < span.upper; ++use) {
      residency.uses[use].is_whole = true;
      residency.uses[use].for_the_sweep |= candidate.kind == ForTheSweep;
      if (use > candidate.use) residency.uses[use - 1].until_next = true;
    }
  }

  std::vector<Residency> take() { return std::move(residency_); }

 private:
  /// In order, and none reaches over a boundary unless it covers whole segments.
  std::vector<Buffer> absences(const Holding& holding) const {
    std::vector<Buffer> gaps;
    const auto add = [&](Index lower, Index upper) {
      if (lower >= upper) return;
      const Index inner_lower = std::min(boundaries_.around(lower).upper, upper);
      const Index inner_upper = std::max(boundaries_.around(upper - 1).lower, inner_lower);
      for (const Buffer gap : {Buffer{holding.size, lower, inner_lower},
                               Buffer{holding.size, inner_lower, inner_upper},
                               Buffer{holding.size, inner_upper, upper}})
        if (gap.lower < gap.upper) gaps.push_back(gap);
    };
    Index from = holding.buffer ? holding.uses.front().step : 0;
    for (const Holding::Use& use : holding.uses) {
      add(std::exchange(from, use.step + 1), use.step);
      if (use.streamed_bytes > 0)
        gaps.push_back({holding.size - use.streamed_bytes, use.step, use.step + 1});
    }
    if (!holding.buffer) add(from, holdings_.steps());
    return gaps;
  }

  /// Ends the absences within `span`, if all of them fit.
  bool fill(std::vector<Buffer>& gaps, const Buffer& span, Bytes limit) {
    const auto first = std::ranges::lower_bound(gaps, span.lower, {}, &Buffer::lower);
    const auto end = std::ranges::lower_bound(gaps, span.upper, {}, &Buffer::lower);
    const auto fits = [&](const Buffer& gap) {
      return occupancy_.peak(gap.lower, gap.upper) + gap.size <= limit;
    };
    if (!std::all_of(first, end, fits)) return false;
    std::for_each(first, end, [&](const Buffer& gap) { occupancy_.add(gap); });
    gaps.erase(first, end);
    return true;
  }

  const Holdings& holdings_;
  const Boundaries& boundaries_;
  Occupancy occupancy_;
  std::vector<Residency> residency_;
  std::vector<std::vector<Buffer>> absences_;
};

/// The benefit is the transfer time that is saved for each byte, discounted for its length.
void add_candidates(const Holding& holding, std::size_t index, const Boundaries& boundaries,
                    const OffloadRequest& request, double time_weight,
                    std::vector<Candidate>& candidates) {
  using enum Candidate::Kind;
  const auto runs = [&](const Holding::Use& use) {
    return static_cast<double>(use.updates ? 1 : request.passes);
  };
  const auto add = [&](Candidate::Kind kind, std::size_t use, double transfers, Index length) {
    candidates.push_back(
        {kind, index, use,
         transfers * request.link.seconds_for(holding.size) / static_cast<double>(holding.size) /
             std::pow(static_cast<double>(length), time_weight)});
  };
  const Index steps = boundaries.steps.back();
  const bool sweeps = boundaries.is_layer_major() && !holding.buffer;
  double stores = 0;
  double loads = 0;
  Buffer swept;
  for (std::size_t use = 0; use < holding.uses.size(); ++use) {
    const Holding::Use& now = holding.uses[use];
    const Buffer segment = boundaries.around(now.step);
    // A shorter gap is kept with or without a home.
    if (use == 0 || now.step - holding.uses[use - 1].step > steps / 16) loads += runs(now);
    if (now.output) stores = std::max(stores, runs(now));
    if (sweeps && !now.updates && std::exchange(swept, segment).upper != segment.upper)
      add(ForTheSweep, use, runs(now) + (now.output ? stores : 0), segment.upper - segment.lower);
    if (use + 1 < holding.uses.size() && holding.uses[use + 1].step < segment.upper)
      add(UntilNext, use, stores + runs(holding.uses[use + 1]),
          holding.uses[use + 1].step - now.step);
  }
  if (!holding.buffer && !holding.must_offload)
    add(Home, 0, (stores + loads) / (sweeps ? runs(holding.uses.front()) : 1), steps);
}

}  // namespace

std::vector<Residency> choose_residency(const Holdings& holdings, const Boundaries& boundaries,
                                        const OffloadRequest& request, Bytes limit,
                                        double time_weight) {
  std::vector<Candidate> candidates;
  for (std::size_t index = 0; const Holding& holding : holdings.all) {
    if (holding.movable && !holding.uses.empty())
      add_candidates(holding, index, boundaries, request, time_weight, candidates);
    ++index;
  }
  std::ranges::stable_sort(candidates, std::greater{}, &Candidate::benefit);

  Chooser chooser(holdings, boundaries);
  for (const Candidate& candidate : candidates) {
    const Holding& holding = holdings.all[candidate.holding];
    chooser.consider(candidate, holding.is_small && holding.buffer ? INT64_MAX : limit);
  }
  return chooser.take();
}

}  // namespace snug
