// A plan's use of the offload tier.
module;
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

export module snug.schedule:transfers;

import snug.core;

export namespace snug {

/// Between runs, a tensor in the tier passes through the arena in pieces of this size.
inline constexpr Bytes staging_bytes = 256 * kib;

/// Where one micro-batch stands in its batch.
struct Occasion {
  bool accumulates = false;  ///< it adds to gradients that an earlier one left
  bool updates = true;       ///< the update ops run
  bool carries = false;      ///< its gradients are read after it ends
  bool is_first = true;      ///< of its sweep; see Offloading::segment_starts
  bool is_last = true;

  /// Of one of the `count` micro-batches of a sweep, which as a whole has this occasion.
  Occasion within(Index index, Index count) const {
    const bool ends = index + 1 == count;
    return {accumulates || index > 0, updates && ends, carries || !ends, index == 0, ends};
  }
};

/// A copy between the arena and the offload tier, which runs beside the ops. The tier makes its
/// copies one at a time, in the order in which they start.
struct Transfer {
  enum class Kind : std::uint8_t { Store, Load };
  enum class When : std::uint8_t { Always, Accumulating, Updating, Carrying, UpdatingAndCarrying };

  Kind kind = Kind::Store;
  When when = When::Always;
  TensorId tensor{};
  Bytes address = 0;  ///< in the arena
  Bytes slot = 0;     ///< in the tier
  Index start = 0;    ///< it starts before this step, or after the last if there is no such step
  Index wait = 0;     ///< and is awaited before this one, once that step's own have started
  /// A load runs only for the first micro-batch of a sweep, and a store only for the last.
  bool once_a_sweep = false;

  bool runs_in(Occasion occasion) const {
    if (once_a_sweep && !(kind == Kind::Load ? occasion.is_first : occasion.is_last)) return false;
    return when == When::Always || (when == When::Accumulating && occasion.accumulates) ||
           (when == When::Updating && occasion.updates) ||
           (when == When::Carrying && occasion.carries) ||
           (when == When::UpdatingAndCarrying && occasion.updates && occasion.carries);
  }
};

/// An operand that stays in the tier. While its op works on one tile, the next is on its way.
struct Stream {
  std::optional<TensorId> input;
  std::optional<TensorId> output;  ///< is written over the input, if there is one
  Bytes slot = 0;
  Bytes window = 0;  ///< room for two tiles, this far from the start of the step's scratch

  TensorId tensor() const { return input ? *input : output.value(); }
};

/// A step that runs its op once for each tile: for each tile of the activations, all those of the
/// weights.
struct TiledStep {
  Index step = 0;
  ByAxis<Index> units;  ///< in a tile, or 0 for an axis that is not cut; see Problem::Cut
  std::vector<Stream> streams;
};

/// Some consecutive steps, and their transfers.
struct Segment {
  Index lower = 0;
  Index upper = 0;
  std::size_t first_transfer = 0;
  std::size_t transfer_end = 0;
};

/// It is empty for a program that stays in the arena.
struct Offloading {
  std::vector<Transfer> transfers;  ///< in the order in which they start
  /// Of each persistent tensor that lives in the tier from one program to the next.
  Table<TensorId, std::optional<Bytes>> slots;
  Bytes bytes = 0;
  /// The slots below this are those of tensors that have a source, and take no space on the disk.
  Bytes source_bytes = 0;
  std::vector<TiledStep> tiled_steps;  ///< in order

  /// In layer-major order, the steps that start a segment, beside step 0. Each segment runs for all
  /// the micro-batches of a *sweep* before the next begins.
  std::vector<Index> segment_starts;
  Index sweep = 1;  ///< the most micro-batches in one
  /// In that order, each of them has so many bytes at the end of the tier. The plan names the
  /// slots of the first.
  Bytes micro_batch_bytes = 0;

  bool is_layer_major() const { return !segment_starts.empty(); }
  Bytes disk_bytes() const { return bytes - source_bytes; }
  Bytes first_micro_batch_slot() const { return bytes - sweep * micro_batch_bytes; }
  std::optional<Bytes> slot_of(TensorId id) const {
    return slots.contains(id) ? slots[id] : std::nullopt;
  }
  /// Null for a step that is not tiled.
  const TiledStep* tiled_step(Index step) const;
  /// Where two segments meet, stores belong to the earlier one and loads to the later.
  std::vector<Segment> segments(Index steps) const;
};

}  // namespace snug
