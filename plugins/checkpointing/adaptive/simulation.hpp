// A run of the program that evicts tensors under pressure and rebuilds them on demand.
#pragma once

#include <snug/checkpointing.hpp>
#include <snug/recompute.hpp>

#include <cstdint>
#include <optional>

namespace snug::adaptive {

/// In bytes.
struct WaterMarks {
  std::uint64_t high;
  std::uint64_t low;
};

/// The ops that the run executed, or nothing if it thrashed or ran out of time. It goes above the
/// high mark where there is nothing left to evict.
std::optional<sdk::Order> simulate(const sdk::Request& request, const sdk::Graph& graph,
                                   WaterMarks marks);

}  // namespace snug::adaptive
