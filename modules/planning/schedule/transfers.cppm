module;
#include <cstdint>
#include <optional>
#include <vector>

export module snug.schedule:transfers;

import snug.core;

export namespace snug {

/// Between runs, a tensor in the tier passes through this much of the arena, at the plan's floor.
inline constexpr Bytes staging_bytes = 256 * kib;

/// Where one run of a program stands among the micro-batches of a batch.
struct Occasion {
  bool accumulates = false;  ///< it adds to gradients that an earlier run left
  bool updates = true;       ///< the update ops run
  bool carries = false;      ///< its gradients are read after it ends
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

  bool runs_in(Occasion occasion) const {
    return when == When::Always || (when == When::Accumulating && occasion.accumulates) ||
           (when == When::Updating && occasion.updates) ||
           (when == When::Carrying && occasion.carries) ||
           (when == When::UpdatingAndCarrying && occasion.updates && occasion.carries);
  }
};

/// A program's use of the tier. It is empty for one that stays in the arena.
struct Offloading {
  std::vector<Transfer> transfers;  ///< in the order in which they start
  /// Of each persistent tensor that lives in the tier from one program to the next.
  Table<TensorId, std::optional<Bytes>> slots;
  Bytes bytes = 0;

  std::optional<Bytes> slot_of(TensorId id) const {
    return slots.contains(id) ? slots[id] : std::nullopt;
  }
};

}  // namespace snug
