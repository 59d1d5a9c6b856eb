module;
#include <algorithm>
#include <bit>
#include <cstddef>
#include <deque>
#include <functional>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

module snug.pack;

import :cluster;
import :partial_layout;
import :work;

namespace snug {

PartialLayout::PartialLayout(const Cluster& cluster, Bytes capacity, WorkBudget& budget)
    : blocks_(cluster.blocks),
      capacity_(capacity),
      budget_(budget),
      pending_(blocks_.size()),
      floors_(blocks_.size(), cluster.base),
      loads_(cluster.loads),
      tight_before_(loads_.size() + 1) {
  std::iota(pending_.begin(), pending_.end(), 0);
}

bool PartialLayout::place(BlockId id) {
  const Block block = blocks_[id];
  const Bytes level = floors_[id];
  const Bytes top = level + block.size;
  pending_.erase(std::ranges::lower_bound(pending_, id));
  for (Section section = block.begin; section < block.end; ++section) loads_[section] -= block.size;
  places_.push_back(trail_.size());
  trail_.push_back({id, level});

  Section begin = block.begin;
  Section end = block.end;
  for (const BlockId other : pending_) {
    if (blocks_[other].begin >= block.end) break;
    if (blocks_[other].end <= block.begin || floors_[other] > top) continue;
    // Most rise from `level` itself. Leaving them out keeps the trail from growing as n squared.
    if (floors_[other] != level) trail_.push_back({other, floors_[other]});
    floors_[other] = top;
    begin = std::min(begin, blocks_[other].begin);
    end = std::max(end, blocks_[other].end);
  }
  budget_.spend(std::ssize(pending_) + block.length());
  return fits(begin, end, level, top);
}

void PartialLayout::undo_place() {
  const auto [id, level] = trail_[places_.back()];
  const Block block = blocks_[id];
  for (const BlockId other : pending_)
    if (floors_[other] == level + block.size && blocks_[other].meets(block)) floors_[other] = level;
  while (trail_.size() > places_.back()) undo_lift();
  places_.pop_back();
  for (Section section = block.begin; section < block.end; ++section) loads_[section] += block.size;
  pending_.insert(std::ranges::lower_bound(pending_, id), id);
  budget_.spend(std::ssize(pending_) + block.length());
}

bool PartialLayout::lift(BlockId id, Bytes floor) {
  const Bytes level = std::exchange(floors_[id], floor);
  trail_.push_back({id, level});
  return fits(blocks_[id].begin, blocks_[id].end, level, floor);
}

void PartialLayout::undo_lift() {
  floors_[trail_.back().block] = trail_.back().least;
  trail_.pop_back();
}

// In every section and for every level, the blocks whose floors are at or above that level must fit
// between it and the capacity. Floors have just risen from `from` or more to `to`, so only levels
// between the two can have failed, and only in sections too tight to lift their whole load to `to`.
bool PartialLayout::fits(Section begin, Section end, Bytes from, Bytes to) {
  tight_.clear();
  for (Section section = begin; section < end; ++section) {
    tight_before_[section] = static_cast<Section>(tight_.size());
    if (loads_[section] > capacity_ - to) tight_.push_back(section);
  }
  tight_before_[end] = static_cast<Section>(tight_.size());
  budget_.spend(end - begin);
  if (tight_.empty()) return true;

  const auto tight_range = [&](BlockId id) {
    return std::pair(tight_before_[std::clamp(blocks_[id].begin, begin, end)],
                     tight_before_[std::clamp(blocks_[id].end, begin, end)]);
  };
  raised_.clear();
  for (const BlockId id : pending_) {
    if (floors_[id] <= from) continue;
    if (const auto [first, last] = tight_range(id); first < last)
      raised_.push_back({id, floors_[id]});
  }
  std::ranges::sort(raised_, std::greater{},
                    [](const Bound& bound) { return std::pair(bound.least, bound.block); });
  budget_.spend(std::ssize(pending_) + 4 * std::ssize(raised_) * std::bit_width(raised_.size()));

  rooms_.assign(tight_.size(), capacity_);
  for (std::size_t count = 1; const auto [id, floor] : raised_) {
    const auto [first, last] = tight_range(id);
    const Bytes size = blocks_[id].size;
    const std::span rooms = std::span(rooms_).subspan(first, last - first);
    Bytes signs = 0;  // unlike a minimum, this vectorises on every processor
    for (Bytes& room : rooms) signs |= (room -= size) - floor;
    budget_.spend(std::ssize(rooms) / 2);
    if (signs < 0) {
      const auto least = std::ranges::min_element(rooms);
      explain(tight_[first + (least - rooms.begin())], *least, std::span(raised_).first(count));
      return false;
    }
    ++count;
  }
  return true;
}

// The weakest bounds that overflow, since those let the search jump back furthest.
void PartialLayout::explain(Section section, Bytes room, std::span<const Bound> highest) {
  overflow_.section = section;
  overflow_.bounds.clear();
  for (const Bound& bound : highest)
    if (blocks_[bound.block].covers(section)) overflow_.bounds.push_back({bound.block, room + 1});
}

}  // namespace snug
