module;
#include <algorithm>

export module snug.core:rank_info;

import :bytes;

export namespace snug {

/// The elements of a weight that an optimizer is given at a time.
inline constexpr Index piece_length = 2048;

/// Some consecutive elements of a tensor.
struct Slice {
  Index first = 0;
  Index count = 0;

  /// Those that are also in `other`, counted from its start.
  Slice within(Slice other) const {
    const Index begin = std::clamp<Index>(first - other.first, 0, other.count);
    return {begin, std::clamp<Index>(first + count - other.first, 0, other.count) - begin};
  }
};

/// One process among those that train together, and how they share things out.
struct RankInfo {
  int rank = 0;
  int ranks = 1;

  /// The most elements that any rank's slice has. Slices are made of whole pieces.
  Index widest_slice(Index elements) const {
    return std::min(align_up(divide_up(elements, ranks), piece_length), elements);
  }
  Slice slice_of(Index elements) const {
    const Index first = std::min(rank * widest_slice(elements), elements);
    return {first, std::min(widest_slice(elements), elements - first)};
  }

  /// Samples are dealt in turn. This is how many of `count` it gets, from number `first` on.
  Index dealt(Index first, Index count) const { return before(first + count) - before(first); }
  /// The number of its first sample from `first` on.
  Index next_dealt(Index first) const { return before(first) * ranks + rank; }

 private:
  Index before(Index number) const { return (number + ranks - 1 - rank) / ranks; }
};

}  // namespace snug
