// The state of the exact search.
module;
#include <cstddef>
#include <deque>
#include <span>
#include <vector>

module snug.pack:partial_layout;

import snug.schedule;
import :cluster;
import :work;

namespace snug {

/// The claim that a block's offset is `least` or more.
struct Bound {
  BlockId block;
  Bytes least;
};

/// A section whose blocks cannot all fit while these bounds hold.
struct Overflow {
  Section section = 0;
  std::vector<Bound> bounds;
};

/// A layout that grows from the bottom up. Each block that is still pending has a floor, which is
/// the lowest offset left to it. Changes are undone in reverse order.
class PartialLayout {
 public:
  /// The capacity must hold the load of every section.
  PartialLayout(const Cluster& cluster, Bytes capacity, WorkBudget& budget);

  std::span<const BlockId> pending() const { return pending_; }  ///< in order of `begin`
  Bytes floor(BlockId id) const { return floors_[id]; }          ///< once placed, its offset
  Bytes load(Section section) const { return loads_[section]; }  ///< of the pending blocks
  std::size_t bytes_held() const { return trail_.size() * sizeof(Bound); }

  /// Each takes a block whose floor is the lowest of all. It returns false if a section overflows,
  /// and the change is still to be undone.
  bool place(BlockId id);
  bool lift(BlockId id, Bytes floor);
  const Overflow& overflow() const { return overflow_; }

  void undo_place();
  void undo_lift();

 private:
  bool fits(Section begin, Section end, Bytes from, Bytes to);
  void explain(Section section, Bytes room, std::span<const Bound> highest);

  std::span<const Block> blocks_;
  Bytes capacity_;
  WorkBudget& budget_;
  std::vector<BlockId> pending_;
  std::vector<Bytes> floors_;
  std::vector<Bytes> loads_;
  std::deque<Bound> trail_;          ///< earlier floors
  std::vector<std::size_t> places_;  ///< where each placement starts in the trail
  Overflow overflow_;

  // Scratch for `fits`.
  std::vector<Section> tight_;
  std::vector<Section> tight_before_;  ///< by section, how many tight ones precede it
  std::vector<Bytes> rooms_;           ///< by tight section
  std::vector<Bound> raised_;
};

}  // namespace snug
