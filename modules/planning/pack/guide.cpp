module;
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

module snug.pack;

import :cluster;
import :guide;
import :partial_layout;
import :work;

namespace snug {
namespace {

constexpr std::int64_t shortest_attempt = 100;
constexpr double merit_jitter = 0.5;
constexpr double blame_growth = 1.05;
constexpr double blame_limit = 1e100;

/// 1, 1, 2, 1, 1, 2, 4, ...: Luby's lengths, which suit a search whose running time is unknown.
std::int64_t luby(std::uint64_t position) {
  while (!std::has_single_bit(position + 1)) position -= std::bit_floor(position) - 1;
  return static_cast<std::int64_t>((position + 1) / 2);
}

}  // namespace

Guide::Guide(const Cluster& cluster)
    : cluster_(cluster), merits_(cluster.blocks.size()), blames_(cluster.loads.size()) {
  const auto peak = static_cast<double>(std::ranges::max(cluster.loads));
  for (const Bytes pressure : pressures_of(cluster)) {
    double strain = static_cast<double>(pressure) / peak;
    for (int squarings = 0; squarings < 5; ++squarings) strain *= strain;
    strains_.push_back(strain);
  }
}

std::int64_t Guide::restart() {
  const RandomKey key(attempts_);
  for (BlockId id = 0; id < merits_.size(); ++id) {
    const Block& block = cluster_.blocks[id];
    const std::array weights{strains_[id], static_cast<double>(block.size), 1.0};
    merits_[id] = weights[attempts_ % weights.size()] * block.length() *
                  (1 + merit_jitter * key.fork(id).uniform());
  }
  return shortest_attempt * luby(++attempts_);
}

// Of the sections that the lowest blocks cover, the one most likely to fail gets its best block.
BlockId Guide::choose(const PartialLayout& layout, WorkBudget& budget) {
  Bytes level = std::numeric_limits<Bytes>::max();
  for (const BlockId id : layout.pending()) {
    if (layout.floor(id) > level) continue;
    if (layout.floor(id) < level) lowest_.clear();
    level = layout.floor(id);
    lowest_.push_back(id);
  }

  const auto risk = [&](Section at) { return std::pair(blames_[at], layout.load(at)); };
  Section riskiest = cluster_.blocks[lowest_.front()].begin;
  Section section = riskiest;
  for (const BlockId id : lowest_) {
    const Block& block = cluster_.blocks[id];
    for (section = std::max(section, block.begin); section < block.end; ++section)
      if (risk(section) > risk(riskiest)) riskiest = section;
  }
  budget.spend(std::ssize(layout.pending()) + 6 * std::ssize(lowest_));
  return std::ranges::max(lowest_, {}, [&](BlockId id) {
    return cluster_.blocks[id].covers(riskiest) ? merits_[id] : -1;
  });
}

void Guide::note_overflow(Section section) {
  blames_[section] += next_blame_;
  next_blame_ *= blame_growth;
  if (next_blame_ < blame_limit) return;
  for (double& blame : blames_) blame = blame < 1 ? 0 : blame / blame_limit;
  next_blame_ /= blame_limit;
}

}  // namespace snug
