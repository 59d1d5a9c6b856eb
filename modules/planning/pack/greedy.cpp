module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

module snug.pack;

import :cluster;
import :methods;
import :skyline;
import :work;

namespace snug {
namespace {

constexpr int most_passes = 400;

/// What goes lowest. No one rule suits every shape of program.
enum class Rule { MostPressed, LargestArea, LastReleased, Longest };
constexpr std::array rules{Rule::MostPressed, Rule::LargestArea, Rule::LastReleased, Rule::Longest};

std::vector<BlockId> order_by(Rule rule, const Cluster& cluster) {
  const auto sorted = [&](auto merit) {
    std::vector<BlockId> order(cluster.blocks.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{},
                             [&](BlockId id) { return merit(cluster.blocks[id], id); });
    return order;
  };
  switch (rule) {
    case Rule::MostPressed:
      return sorted([pressures = pressures_of(cluster)](const Block& block, BlockId id) {
        return std::pair(pressures[id], block.length());
      });
    case Rule::LargestArea:
      return sorted([](const Block& block, BlockId) {
        return static_cast<double>(block.size) * block.length();
      });
    case Rule::LastReleased:
      return sorted([](const Block& block, BlockId) { return block.end; });
    case Rule::Longest:
      break;
  }
  return sorted([](const Block& block, BlockId) { return std::pair(block.length(), block.size); });
}

/// Moves to the front the blocks in the upper half of what the layout wastes.
void promote_highest(const Cluster& cluster, const Layout& layout, std::vector<BlockId>& order) {
  const Bytes line = std::midpoint(cluster.base + std::ranges::max(cluster.loads), layout.height);
  std::ranges::stable_partition(
      order, [&](BlockId id) { return layout.offsets[id] + cluster.blocks[id].size > line; });
}

}  // namespace

// The rules take turns, and each learns from its last pass what it should have placed sooner.
void pack_greedily(const Cluster& cluster, Bytes goal, int least_passes, Work reserve,
                   WorkBudget& budget, Layout& best) {
  if (!best.offsets.empty() && best.height <= goal) return;
  WaitingBlocks waiting(cluster.blocks, budget);
  std::array<std::vector<BlockId>, rules.size()> orders;
  for (int pass = 0; pass < (budget.left() > reserve ? most_passes : least_passes); ++pass) {
    const std::size_t turn = pass % rules.size();
    if (orders[turn].empty()) orders[turn] = order_by(rules[turn], cluster);
    Layout layout = stack_up(cluster, orders[turn], waiting);
    promote_highest(cluster, layout, orders[turn]);
    if (best.offsets.empty() || layout.height < best.height) best = std::move(layout);
    if (best.height <= goal) break;
  }
}

}  // namespace snug
