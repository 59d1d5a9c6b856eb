// Arena offsets.
module;
#include <optional>
#include <span>
#include <vector>

export module snug.pack;

import snug.deadline;
import snug.schedule;
export import :buffer_table;

export namespace snug {

struct PackOptions {
  /// The height to fit. Without one, the packing is made as low as the effort allows.
  std::optional<Bytes> capacity;
  /// A bound on search, in work that takes about this many seconds. It counts steps and reads no
  /// clock, so results repeat. At 0 only the quick methods run.
  double effort = 0;
  /// Cuts short the search, and if need be the quick methods too.
  Deadline deadline;
};

/// For a plan whose quick packing misses a budget that its live bytes meet.
inline constexpr double packing_effort = 0.03;

struct Packing {
  enum class Status { Fits, Impossible, NoneFound };

  Status status = Status::Fits;
  std::vector<Bytes> offsets;  ///< the lowest packing found, even if it misses the capacity
  Bytes height = 0;
};

/// Gives offsets at which no two buffers that are live together overlap. Each offset is a sum of
/// sizes, so it keeps any alignment that they share. Throws InputError for a negative size, an
/// empty lifetime, or a height that overflows.
Packing pack(std::span<const Buffer> buffers, const PackOptions& options = {});

/// Gives a valid schedule its addresses; the capacity is that of the whole arena. Persistent
/// tensors come first and in order, so programs that list the same ones agree on their homes. No
/// other tensor is placed below `reserved`.
Plan place(const Problem& problem, const Schedule& schedule, const Lifetimes& lifetimes,
           PackOptions options = {}, Bytes reserved = 0);

/// With nothing offloaded.
inline Plan place(const Problem& problem, const Schedule& schedule, Sharing sharing = {},
                  PackOptions options = {}, Bytes reserved = 0) {
  return place(problem, schedule, lifetimes_of(problem, schedule, sharing), options, reserved);
}

}  // namespace snug
