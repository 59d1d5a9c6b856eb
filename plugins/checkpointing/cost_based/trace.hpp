// A set of dropped tensors, and the schedule that follows from it.
#pragma once

#include <snug/profile.hpp>
#include <snug/recompute.hpp>

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace snug::cost_based {

/// A tensor is forgotten before an op's turn, and rebuilt when it is next read. An op's turn is its
/// first run together with the rebuilding that comes just before.
struct Cut {
  std::uint32_t tensor;
  std::uint32_t turn;
};

/// Cuts that save memory only together: a tensor, and the spent ones that it is rebuilt through.
struct Drop {
  std::vector<Cut> cuts;
  std::uint64_t bytes = 0;  ///< freed while it is gone
  double cost = 0;

  double cost_per_byte() const { return cost / static_cast<double>(bytes); }
};

struct Trace {
  sdk::Order order;
  std::vector<std::uint32_t> turns;   ///< by step
  std::vector<std::uint64_t> memory;  ///< by step
  std::uint64_t peak = 0;
  double cost = 0;
};

inline Trace trace_of(const sdk::Graph& graph, sdk::Profiler& profiler,
                      std::span<const Drop> drops) {
  std::vector<Cut> cuts;
  for (const Drop& drop : drops) cuts.insert(cuts.end(), drop.cuts.begin(), drop.cuts.end());
  std::ranges::sort(cuts, {}, &Cut::turn);

  Trace trace;
  std::vector<bool> missing(graph.tensor_count());
  auto cut = cuts.begin();
  for (std::uint32_t turn = 0; turn < graph.op_count(); ++turn) {
    for (; cut != cuts.end() && cut->turn == turn; ++cut) missing[cut->tensor] = true;
    graph.append_with_inputs(turn, missing, trace.order);
    trace.turns.resize(trace.order.size(), turn);
  }
  trace.memory = profiler.profile(trace.order);
  trace.peak = sdk::highest(trace.memory);
  trace.cost = graph.cost(trace.order);
  return trace;
}

}  // namespace snug::cost_based
