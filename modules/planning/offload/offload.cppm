// What leaves the arena for the offload tier, and when.
module;
#include <optional>

export module snug.offload;

export import snug.schedule;

export namespace snug {

/// The way to the tier, as the cost model sees it: a modest SSD.
struct Link {
  double bytes_per_second = 1e9;
  double seconds_per_transfer = 1e-4;

  double seconds_for(Bytes bytes) const {
    return seconds_per_transfer + static_cast<double>(bytes) / bytes_per_second;
  }
};

/// Which ops may leave their operands in the tier, and take them in tiles.
struct Tiling {
  Bytes tile_bytes = 0;  ///< of all of an op's operands on one axis
  bool cuts_activations = true;

  bool operator==(const Tiling&) const = default;
};

/// One way to fill the arena.
struct OffloadMethod {
  Tiling tiling;
  bool is_layer_major = false;
  /// One part in so many is left free for transfers under way. Space hides transfers if it is left
  /// free for them, and saves them if it is filled.
  Index parts = 8;
  /// From 0 to 1, how much it minds how long a tensor takes its space.
  double time_weight = 1;
};

struct OffloadRequest {
  Link link;
  Sharing sharing;
  Bytes capacity = 0;  ///< for the whole arena, and for what the transfers take outside it
  Bytes bytes_per_transfer = 0;
  Index passes = 1;      ///< micro-batches in a batch
  bool carries = false;  ///< gradients are read even after the last of them
  /// Which persistent tensors live in the tier, where another program has decided that.
  std::optional<Table<TensorId, bool>> pinned;
  bool may_be_layer_major = false;
  Bytes least_tile_bytes = 256 * kib;
  std::optional<Bytes> free_bytes;  ///< of the tier, which may shorten a sweep
};

/// Over one batch.
struct Traffic {
  Bytes read = 0;
  Bytes written = 0;
  double seconds = 0;  ///< that it adds to the batch
};

struct Offload {
  Lifetimes lifetimes;
  Traffic traffic;
  Bytes bytes = 0;  ///< of the capacity
  OffloadMethod method;
};

Traffic traffic_of(const Problem& problem, const Schedule& schedule, const Offloading& offloading,
                   const OffloadRequest& request);

/// The fastest way that a quick search finds to run a valid schedule within the capacity, or else
/// the smallest way.
/// The problem's alignment must be that of the tier.
/// A `hint` from a like schedule is taken without a search, if it fits.
Offload offload(const Problem& problem, const Schedule& schedule, const OffloadRequest& request,
                const std::optional<OffloadMethod>& hint = {});

struct PlacedOffload {
  Offload offload;  ///< whose bytes are now those of the packed arena
  Plan plan;
};

/// The same after a longer search, and with addresses. It offloads more until the packing fits too.
PlacedOffload place_offloaded(const Problem& problem, const Schedule& schedule,
                              OffloadRequest request);

}  // namespace snug
