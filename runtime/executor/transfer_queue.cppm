module;
#include <cstddef>
#include <span>
#include <vector>

export module snug.executor:transfer_queue;

import snug.graph;
import snug.os;
import snug.schedule;

export namespace snug {

/// Where a plan runs. One that offloads needs a tier, and an arena with the tier's alignment.
struct Space {
  Space(std::span<std::byte> bytes, Tier* behind = nullptr) : arena(bytes), tier(behind) {}

  std::span<std::byte> arena;
  Tier* tier;
};

}  // namespace snug

namespace snug {

/// Starts and awaits a plan's transfers, as the executor reaches their steps.
class TransferQueue {
 public:
  TransferQueue(const Graph& graph, const Plan& plan, Space space);

  /// For each step in turn, and then for the one after the last.
  void reach(Index step, const StepContext& context);
  /// Waits for all that a run has started and will not finish.
  void drain();

  bool in_tier(TensorId id) const { return offloading_.slot_of(id).has_value(); }
  /// Where such a tensor passes through between runs, when the arena's upper part is free.
  std::byte* staging() const { return space_.arena.data() + floor_; }
  /// Copies `size` of its bytes, from `offset` on, and waits for them.
  void stage(TensorId id, Transfer::Kind kind, Bytes offset, Bytes size) const;

 private:
  Tier::Ticket start(const Transfer& transfer, Index samples) const;

  const Graph* graph_;
  Space space_;
  Offloading offloading_;
  Bytes floor_;
  std::size_t next_ = 0;
  std::vector<Tier::Ticket> awaited_;  ///< before each step
};

}  // namespace snug
