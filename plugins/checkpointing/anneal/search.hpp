// Simulated annealing over schedules.
#pragma once

#include "graph.hpp"
#include "state.hpp"

#include <snug/checkpointing.hpp>

#include <algorithm>
#include <cstdint>

namespace anneal {

inline Bytes clamped(std::uint64_t bytes) {
  return static_cast<Bytes>(std::min<std::uint64_t>(bytes, INT64_MAX));
}

/// The cheapest schedule found that fits, else the one with the lowest peak. By that ranking it is
/// no worse than `start`, which must be valid and not empty. The request gives the rest.
Solution search(const snug::sdk::Request& request, const Graph& graph, const Order& start,
                Bytes budget);

}  // namespace anneal
