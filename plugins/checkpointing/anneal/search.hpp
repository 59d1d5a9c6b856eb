// Simulated annealing over schedules.
#pragma once

#include "graph.hpp"
#include "state.hpp"

#include <snug/checkpointing.hpp>

#include <cstdint>

namespace anneal {

struct Task {
  Bytes budget = 0;
  Bytes workspace = 0;
  double effort = 0;  ///< in nominal seconds
  std::uint64_t seed = 0;
};

/// The cheapest schedule found that fits, else the one with the lowest peak. By that ranking it is
/// no worse than `start`, which must be valid and not empty. The request gives the deadline.
Solution search(const snug::sdk::Request& request, const Graph& graph, const Order& start,
                const Task& task);

}  // namespace anneal
