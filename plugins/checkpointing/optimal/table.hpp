// The least cost of every task at every level of memory, and the schedule read from it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "chain.hpp"
#include "recurrence.hpp"

namespace snug::optimal {

/// A pass over one stage.
struct Move {
  bool forward;
  std::uint32_t stage;
};

struct Resolution {
  std::size_t stages;
  std::size_t levels;
};

/// Exact if that is in reach. Otherwise it gives up levels first, and then groups stages.
Resolution resolution_for(std::span<const Link> chain, std::uint64_t budget,
                          std::uint64_t workspace);

/// A level is an amount of memory that the enclosing tasks hold. With too few levels to be exact,
/// costs between two of them are interpolated: rounding sizes up would waste memory, and the search
/// would exploit any that were rounded down. What fits is always decided in bytes.
class CostTable {
 public:
  /// The whole chain must be feasible in `budget`.
  CostTable(const Recurrence& recurrence, std::uint64_t budget, std::size_t most_levels);

  /// Of the passes that are repeated; an estimate, unless the table is exact.
  double extra_cost() const { return *row(recurrence_.whole()); }

  /// They start with one forward pass over each stage.
  std::vector<Move> cheapest_moves() const;

 private:
  struct Position {
    std::size_t level;
    float fraction;  ///< of the way to the next
  };

  void fill(Task task);
  /// The choice and the cost of the task.
  std::pair<Choice, float> best_choice(Task task, std::uint64_t held) const;
  Position position_of(std::uint64_t bytes) const;
  const float* row(Task task) const { return &costs_[recurrence_.index()(task) * width_]; }

  const Recurrence& recurrence_;
  std::uint64_t budget_;
  std::uint64_t unit_;  ///< the bytes from one level to the next
  std::size_t width_;
  std::vector<float> costs_;
};

}  // namespace snug::optimal
