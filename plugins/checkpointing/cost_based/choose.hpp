// One round of choosing what to drop from a schedule. One that runs out of time chooses nothing.
#pragma once

#include <snug/checkpointing.hpp>
#include <snug/recompute.hpp>

#include <cstdint>
#include <limits>
#include <vector>

#include "trace.hpp"

namespace snug::cost_based {

struct Thresholds {
  std::uint64_t least_bytes = 0;
  double most_cost_per_byte = std::numeric_limits<double>::infinity();
};

/// The drops at the peak that meet the thresholds.
std::vector<Drop> drops_within(const sdk::Graph& graph, const Trace& trace, Thresholds thresholds,
                               sdk::DeadlinePoll& poll);

/// The cheapest drops that bring the steps above `level` down to it, as far as any can.
std::vector<Drop> drops_down_to(const sdk::Graph& graph, const Trace& trace, std::uint64_t level,
                                sdk::DeadlinePoll& poll);

}  // namespace snug::cost_based
