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

  const Offloading& offloading() const { return offloading_; }

  /// For that micro-batch of a sweep.
  void begin(const Segment& segment, Index micro_batch, bool is_last);
  /// For each step of the segment in turn, and then for the one after its last.
  void reach(Index step, const StepContext& context);
  /// Starts to copy some `bytes` of a tensor, which are `offset` into its slot.
  Tier::Ticket start(Transfer::Kind kind, TensorId id, Bytes slot, Bytes offset,
                     std::span<std::byte> bytes);
  void wait(Tier::Ticket ticket) const { space_.tier->wait(ticket); }
  /// Waits for all that has started.
  void drain();

  bool in_tier(TensorId id) const { return offloading_.slot_of(id).has_value(); }
  /// Where such a tensor passes through between runs, when the arena's upper part is free.
  std::byte* staging() const { return space_.arena.data() + floor_; }
  /// Copies `size` of its bytes, from `offset` on, and waits for them.
  void stage(TensorId id, Transfer::Kind kind, Bytes offset, Bytes size);

 private:
  const Graph* graph_;
  Space space_;
  Offloading offloading_;
  Bytes floor_;
  std::size_t next_ = 0;
  std::size_t end_ = 0;
  Index micro_batch_ = 0;
  bool is_last_ = true;
  std::vector<Tier::Ticket> awaited_;  ///< before each step
  Tier::Ticket latest_ = 0;
};

}  // namespace snug
