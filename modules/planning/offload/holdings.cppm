module;
#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

module snug.offload:holdings;

import snug.offload;

namespace snug {

/// The units in each of an op's tiles, or 0 for an axis whose operands are too small to cut.
ByAxis<Index> tile_units(const Problem& problem, const Problem::Op& op, Tiling tiling);

/// Space that a schedule keeps filled: one of its buffers, or a persistent tensor in all its
/// versions. Between any two of its uses it may be in the tier.
struct Holding {
  struct Use {
    Index step;
    TensorId before;  ///< what it holds as the step starts
    TensorId after;
    bool updates;                       ///< the step is an update op
    std::optional<std::size_t> output;  ///< through which the step writes it
    Bytes streamed_bytes = 0;           ///< that it takes if it is streamed, or 0 if it cannot be
  };

  Bytes size = 0;
  TensorKind kind = TensorKind::Activation;
  std::optional<std::size_t> buffer;  ///< none for a persistent tensor
  std::vector<Use> uses;
  bool movable = true;
  bool must_offload = false;  ///< persistent, and it must live in the tier
  /// It fills one block of the tier at most, so it would save less than its transfers take to
  /// describe.
  bool is_small = false;

  /// Each micro-batch has its own, unlike a weight or what the update computes.
  bool is_per_micro_batch() const { return buffer && (uses.empty() || !uses.front().updates); }
};

/// A schedule, and all that it holds under one tiling.
struct Holdings {
  Holdings(const Problem& lowered, const Schedule& order, const Lifetimes& lifetimes,
           const OffloadRequest& request, Tiling chosen);

  Index steps() const { return std::ssize(schedule); }

  const Problem& problem;
  const Schedule& schedule;
  const Lifetimes& plain;  ///< with nothing offloaded
  Tiling tiling;
  /// The buffers first and by their numbers, then the persistent tensors in their order.
  std::vector<Holding> all;
};

/// The steps at which segments start, from 0 on, and then the number of steps.
struct Boundaries {
  std::vector<Index> steps;

  bool is_layer_major() const { return steps.size() > 2; }
  /// The steps of the segment that has this one.
  Buffer around(Index step) const {
    const auto next = std::ranges::upper_bound(steps, step);
    return {0, *(next - 1), *next};
  }
};

/// Segments whose weights fit in `limit` bytes beside one micro-batch, and between which the least
/// has to pass.
Boundaries choose_segments(const Holdings& holdings, const OffloadRequest& request, Bytes limit);

/// Which parts of a holding's life it spends in the arena.
struct Residency {
  struct Use {
    bool is_whole = false;  ///< or else it is streamed
    bool until_next = false;
    bool for_the_sweep = false;  ///< it stays for all the micro-batches of this use's segment
  };

  std::vector<Use> uses;
  bool always = false;  ///< a persistent tensor that has a home
};

/// Keeps in the arena what saves the most transfer time for its space, up to `limit` bytes at any
/// step. See OffloadMethod for the `time_weight`.
std::vector<Residency> choose_residency(const Holdings& holdings, const Boundaries& boundaries,
                                        const OffloadRequest& request, Bytes limit,
                                        double time_weight);

/// A buffer for each stay in the arena, and the transfers between them. None overlaps an op yet.
Lifetimes with_transfers(const Holdings& holdings, const Boundaries& boundaries,
                         const std::vector<Residency>& residency, const OffloadRequest& request);

/// Starts loads earlier and awaits stores later, as far as `room` for the buffers allows and with
/// about `window` bytes under way. It leaves the transfers in the order in which they start.
void overlap(Lifetimes& lifetimes, const Boundaries& boundaries, Bytes room, Bytes window);

}  // namespace snug
