module;
#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

module snug.pack;

import :cluster;
import :skyline;
import :work;

namespace snug {

WaitingBlocks::WaitingBlocks(std::span<const Block> blocks, WorkBudget& budget)
    : blocks_(blocks),
      budget_(budget),
      nodes_(2 * std::bit_ceil(blocks.size())),
      leaves_(blocks.size()) {
  std::vector<BlockId> ids(blocks.size());
  std::iota(ids.begin(), ids.end(), 0);
  arrange(ids, 1, true);
}

void WaitingBlocks::arrange(std::span<BlockId> ids, std::size_t node, bool by_begin) {
  if (node >= nodes_.size() / 2) {
    for (const BlockId id : ids) leaves_[id] = static_cast<std::uint32_t>(node);
    return;
  }
  const auto half = std::ssize(ids) / 2;
  std::ranges::nth_element(ids, ids.begin() + half, {}, [&](BlockId id) {
    return std::uint64_t{by_begin ? blocks_[id].begin : blocks_[id].end} << 32 | id;
  });
  arrange(ids.first(half), 2 * node, !by_begin);
  arrange(ids.subspan(half), 2 * node + 1, !by_begin);
}

void WaitingBlocks::fill(std::span<const BlockId> order) {
  order_ = order;
  for (Rank rank = 0; rank < order.size(); ++rank)
    nodes_[leaves_[order[rank]]] = {rank, blocks_[order[rank]].begin, blocks_[order[rank]].end};
  for (std::size_t node = nodes_.size() / 2; --node > 0;) refresh(node);
}

std::optional<BlockId> WaitingBlocks::take(Section begin, Section end) {
  const Rank rank = find(1, begin, end, no_rank);
  if (rank == no_rank) return std::nullopt;
  std::size_t node = leaves_[order_[rank]];
  nodes_[node] = {};
  while ((node /= 2) > 0) refresh(node);
  return order_[rank];
}

void WaitingBlocks::refresh(std::size_t node) {
  const Node& left = nodes_[2 * node];
  const Node& right = nodes_[2 * node + 1];
  nodes_[node] = {std::min(left.first, right.first),
                  std::max(left.latest_begin, right.latest_begin),
                  std::min(left.earliest_end, right.earliest_end)};
  budget_.spend(4);
}

WaitingBlocks::Rank WaitingBlocks::find(std::size_t node, Section begin, Section end, Rank best) {
  budget_.spend(6);
  const Node& here = nodes_[node];
  if (here.first >= best || here.latest_begin < begin || here.earliest_end > end) return best;
  const Block& first = blocks_[order_[here.first]];
  if (begin <= first.begin && first.end <= end) return here.first;
  return find(2 * node + 1, begin, end, find(2 * node, begin, end, best));
}

// Filling one valley cannot change how another is filled, so one sweep from left to right does what
// always taking the lowest valley would.
Layout stack_up(const Cluster& cluster, std::span<const BlockId> order, WaitingBlocks& waiting) {
  struct Ledge {
    Section begin;
    Section end;
    Bytes level;
  };
  constexpr Bytes sky = std::numeric_limits<Bytes>::max();
  const auto sections = static_cast<Section>(cluster.loads.size());
  std::vector<Ledge> behind{{0, 0, sky}};  // a falling staircase
  std::vector<Ledge> ahead{{sections, sections, sky}, {0, sections, cluster.base}};  // next last

  waiting.fill(order);
  Layout layout{.offsets = std::vector<Bytes>(order.size())};
  for (std::size_t placed = 0; placed < order.size();) {
    if (const Ledge next = ahead.back(); next.level <= behind.back().level) {
      ahead.pop_back();
      if (next.level < behind.back().level) behind.push_back(next);
      behind.back().end = next.end;
      if (ahead.empty()) throw InputError("the packed size overflows 64 bits");
      continue;
    }
    const Ledge valley = behind.back();
    behind.pop_back();
    const auto id = waiting.take(valley.begin, valley.end);
    if (!id) {
      const Bytes rim = std::min(behind.back().level, ahead.back().level);
      ahead.push_back({valley.begin, valley.end, rim});
      continue;
    }
    const Block& block = cluster.blocks[*id];
    const Bytes top = checked_add(valley.level, block.size);
    if (block.end < valley.end) ahead.push_back({block.end, valley.end, valley.level});
    ahead.push_back({block.begin, block.end, top});
    if (valley.begin < block.begin) ahead.push_back({valley.begin, block.begin, valley.level});
    layout.offsets[*id] = valley.level;
    layout.height = std::max(layout.height, top);
    ++placed;
  }
  return layout;
}

}  // namespace snug
