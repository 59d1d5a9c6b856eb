// One greedy pass over a cluster.
module;
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

module snug.pack:skyline;

import snug.schedule;
import :cluster;
import :work;

namespace snug {

/// The blocks that wait for an address. It is a k-d tree over their begins and ends, so finding one
/// takes O(sqrt n) steps at worst.
class WaitingBlocks {
 public:
  WaitingBlocks(std::span<const Block> blocks, WorkBudget& budget);

  /// Makes every block wait. The order must outlive the calls to `take`.
  void fill(std::span<const BlockId> order);

  /// Removes the first block in the order that lies within the sections [begin, end).
  std::optional<BlockId> take(Section begin, Section end);

 private:
  using Rank = std::uint32_t;
  static constexpr Rank no_rank = UINT32_MAX;

  /// Describes the waiting blocks below it. Node n has the children 2n and 2n + 1.
  struct Node {
    Rank first = no_rank;
    Section latest_begin = 0;
    Section earliest_end = UINT32_MAX;
  };

  void arrange(std::span<BlockId> ids, std::size_t node, bool by_begin);
  void refresh(std::size_t node);
  Rank find(std::size_t node, Section begin, Section end, Rank best);

  std::span<const Block> blocks_;
  WorkBudget& budget_;
  std::span<const BlockId> order_;
  std::vector<Node> nodes_;
  std::vector<std::uint32_t> leaves_;  ///< by block
};

/// Builds upward from the base. Each valley of the skyline gets the first block in `order` that
/// lies within it; if there is none, it is filled to the level of its lower neighbour.
Layout stack_up(const Cluster& cluster, std::span<const BlockId> order, WaitingBlocks& waiting);

}  // namespace snug
