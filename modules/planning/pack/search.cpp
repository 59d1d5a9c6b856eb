// A depth-first search that places a lowest block on its floor, and failing that, lifts the floor.
//
// Every failure has a reason: a set of bounds that no layout can meet together. A decision that set
// none of them is not to blame, and is undone without trying its other branch. So trouble in one
// stretch of time never makes the search try every arrangement of another.
module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <utility>
#include <vector>

module snug.pack;

import :cluster;
import :guide;
import :methods;
import :partial_layout;
import :work;

namespace snug {
namespace {

constexpr Work work_per_decision = 150;

/// An attempt is given up once its history outgrows this.
std::size_t memory_limit(const Cluster& cluster) {
  return std::max<std::size_t>(2 * mib, kib * cluster.blocks.size());
}

struct Decision {
  BlockId block;
  /// Both are empty while the block is placed. Once it is lifted: as long as the premises hold, it
  /// lies above one of the supports.
  std::vector<Bound> premises;
  std::vector<BlockId> supports;

  bool lifted() const { return !supports.empty(); }
  std::size_t bytes_held() const {
    return premises.capacity() * sizeof(Bound) + supports.capacity() * sizeof(BlockId);
  }
};

class Attempt {
 public:
  Attempt(const Cluster& cluster, Bytes capacity, Guide& guide, WorkBudget& budget)
      : blocks_(cluster.blocks),
        partial_(cluster, capacity, budget),
        guide_(guide),
        budget_(budget),
        memory_limit_(memory_limit(cluster)),
        lifts_left_(guide.restart()) {}

  Verdict run() {
    while (!partial_.pending().empty()) {
      if (exhausted()) return Verdict::Undecided;
      path_.push_back({guide_.choose(partial_, budget_)});
      for (bool fits = partial_.place(path_.back().block); !fits; fits = lift(path_.back())) {
        guide_.note_overflow(partial_.overflow().section);
        reason_ = partial_.overflow().bounds;
        if (!back_to_culprit()) return Verdict::Impossible;
        if (exhausted()) return Verdict::Undecided;
      }
      budget_.spend(work_per_decision);
    }
    return Verdict::Found;
  }

  Layout layout() const {
    Layout layout;
    for (BlockId id = 0; id < blocks_.size(); ++id) {
      layout.offsets.push_back(partial_.floor(id));
      layout.height = std::max(layout.height, partial_.floor(id) + blocks_[id].size);
    }
    return layout;
  }

 private:
  bool exhausted() const {
    const std::size_t held = partial_.bytes_held() + path_.size() * sizeof(Decision) + bytes_held_;
    return budget_.left() <= 0 || lifts_left_ <= 0 || held > memory_limit_;
  }

  bool holds(const Bound& bound) const { return partial_.floor(bound.block) >= bound.least; }

  /// Undoes decisions up to the latest placement that the reason depends on, if there is one.
  bool back_to_culprit() {
    for (; !path_.empty(); path_.pop_back()) {
      const Decision& last = path_.back();
      budget_.spend(work_per_decision + std::ssize(reason_));
      last.lifted() ? partial_.undo_lift() : partial_.undo_place();
      bytes_held_ -= last.bytes_held();
      const auto broken = std::ranges::find_if(reason_, [&](const Bound& b) { return !holds(b); });
      if (broken == reason_.end()) continue;
      if (!last.lifted()) return true;
      const Bytes least = broken->least;
      reason_.erase(broken);
      add_causes(last, least);
    }
    return false;
  }

  /// The block failed by pushing others up, so one of those must go beneath it.
  bool lift(Decision& decision) {
    Bytes floor = std::numeric_limits<Bytes>::max();
    Bytes push = 0;
    for (const Bound& bound : reason_) {
      if (holds(bound)) {
        decision.premises.push_back(bound);
        continue;
      }
      decision.supports.push_back(bound.block);
      floor = std::min(floor, partial_.floor(bound.block) + blocks_[bound.block].size);
      push = std::max(push, bound.least);
    }
    decision.premises.push_back({decision.block, push - blocks_[decision.block].size});
    bytes_held_ += decision.bytes_held();
    budget_.spend(work_per_decision + 8 * std::ssize(reason_));
    --lifts_left_;
    return partial_.lift(decision.block, floor);
  }

  /// Adds to the reason what it took to lift a block to `least`.
  void add_causes(const Decision& decision, Bytes least) {
    reason_.insert(reason_.end(), decision.premises.begin(), decision.premises.end());
    for (const BlockId id : decision.supports) reason_.push_back({id, least - blocks_[id].size});

    // Only the strongest bound on each block stays.
    std::ranges::sort(reason_, std::greater{},
                      [](const Bound& bound) { return std::pair(bound.block, bound.least); });
    budget_.spend(24 * std::ssize(reason_));
    reason_.erase(std::ranges::unique(reason_, {}, &Bound::block).begin(), reason_.end());
  }

  std::span<const Block> blocks_;
  PartialLayout partial_;
  Guide& guide_;
  WorkBudget& budget_;
  std::size_t memory_limit_;
  std::int64_t lifts_left_;
  std::vector<Decision> path_;
  std::size_t bytes_held_ = 0;  ///< by the decisions on the path
  std::vector<Bound> reason_;   ///< for the latest failure
};

}  // namespace

Verdict search(const Cluster& cluster, Bytes capacity, Guide& guide, WorkBudget& budget,
               Layout& layout) {
  Attempt attempt(cluster, capacity, guide, budget);
  const Verdict verdict = attempt.run();
  if (verdict == Verdict::Found) layout = attempt.layout();
  return verdict;
}

}  // namespace snug
