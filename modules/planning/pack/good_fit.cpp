module;
#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

module snug.pack;

import :cluster;
import :methods;

namespace snug {
namespace {

/// Rises with the size, in 32 steps for each doubling.
int size_class(Bytes size) {
  const int shift = std::max<int>(std::bit_width(static_cast<std::uint64_t>(size)), 6) - 6;
  return 32 * shift + static_cast<int>(size >> shift);
}

/// Segregated free lists, as in TLSF, over chunks that know their neighbours in the arena.
class Allocator {
 public:
  using ChunkId = std::uint32_t;

  explicit Allocator(Bytes base) : chunks_{{.offset = base}} {}

  Bytes offset(ChunkId id) const { return chunks_[id].offset; }

  ChunkId allocate(Bytes size) {
    const ChunkId gap = take_gap(size).value_or(top);
    if (gap != top && size_of(gap) == size) return gap;
    const auto id = static_cast<ChunkId>(chunks_.size());
    chunks_.push_back({.offset = offset(gap)});
    link(chunks_[gap].below, id);
    link(id, gap);
    chunks_[gap].offset = checked_add(offset(gap), size);
    if (gap != top) list(gap);
    return id;
  }

  void release(ChunkId id) {
    if (chunks_[chunks_[id].below].free) absorb_below(id);
    if (chunks_[chunks_[id].above].free) remove(chunks_[id].above);
    if (chunks_[id].above == top)
      absorb_below(top);
    else
      list(id);
  }

 private:
  /// The space above all others. It closes the ring of chunks, and is in no free list.
  static constexpr ChunkId top = 0;

  struct Chunk {
    Bytes offset = 0;  ///< it ends where the one above begins
    ChunkId below = top;
    ChunkId above = top;
    bool free = false;
  };

  Bytes size_of(ChunkId id) const { return offset(chunks_[id].above) - offset(id); }

  void link(ChunkId below, ChunkId above) {
    chunks_[below].above = above;
    chunks_[above].below = below;
  }

  void list(ChunkId id) {
    chunks_[id].free = true;
    free_lists_[size_class(size_of(id))].push_back(id);
  }

  /// Its entry stays in its free list, for `take_gap` to pass over.
  void remove(ChunkId id) {
    chunks_[id].free = false;
    link(chunks_[id].below, chunks_[id].above);
  }

  void absorb_below(ChunkId id) {
    chunks_[id].offset = offset(chunks_[id].below);
    remove(chunks_[id].below);
  }

  /// It looks only at the newest gap of each class.
  std::optional<ChunkId> take_gap(Bytes size) {
    for (auto entry = free_lists_.lower_bound(size_class(size)); entry != free_lists_.end();) {
      std::vector<ChunkId>& gaps = entry->second;
      const ChunkId id = gaps.back();
      if (chunks_[id].free && size_of(id) < size) {
        ++entry;
        continue;
      }
      gaps.pop_back();
      if (gaps.empty()) entry = free_lists_.erase(entry);
      if (std::exchange(chunks_[id].free, false)) return id;
    }
    return std::nullopt;
  }

  std::vector<Chunk> chunks_;
  std::map<int, std::vector<ChunkId>> free_lists_;  ///< by size class; none is empty
};

}  // namespace

Layout good_fit(const Cluster& cluster) {
  std::vector<std::pair<Section, BlockId>> releases;
  releases.reserve(cluster.blocks.size());
  for (BlockId id = 0; const Block& block : cluster.blocks) releases.emplace_back(block.end, id++);
  std::ranges::sort(releases);

  Allocator arena(cluster.base);
  std::vector<Allocator::ChunkId> chunks;  // by block
  Layout layout;
  for (auto next = releases.begin(); const Block& block : cluster.blocks) {
    for (; next->first <= block.begin; ++next) arena.release(chunks[next->second]);
    chunks.push_back(arena.allocate(block.size));
    layout.offsets.push_back(arena.offset(chunks.back()));
    layout.height = std::max(layout.height, layout.offsets.back() + block.size);
  }
  return layout;
}

}  // namespace snug
