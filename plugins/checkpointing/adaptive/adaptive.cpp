#include <snug/checkpointing.hpp>
#include <snug/profile.hpp>
#include <snug/recompute.hpp>

#include <cstdint>
#include <optional>
#include <utility>

#include "simulation.hpp"

namespace snug::adaptive {
namespace {

/// The water marks, as shares of a capacity.
struct Shares {
  double high;
  double low;

  WaterMarks of(std::uint64_t capacity) const {
    const auto part = [&](double share) {
      return share == 1 ? capacity
                        : static_cast<std::uint64_t>(share * static_cast<double>(capacity));
    };
    return {part(high), part(low)};
  }
};

Shares shares_of(const sdk::Request& request) {
  const Shares shares{request.option("high_water").number, request.option("low_water").number};
  if (shares.high <= 0 || shares.high > 1)
    throw sdk::BadOptions("\"high_water\" must be above 0 and at most 1");
  if (shares.low < 0 || shares.low > shares.high)
    throw sdk::BadOptions(R"("low_water" must be from 0 to "high_water")");
  return shares;
}

snug_status plan(const sdk::Request& request) {
  const Shares shares = shares_of(request);
  const std::uint64_t budget = request.raw().budget_bytes;
  const sdk::Graph graph(request);
  sdk::Profiler profiler(request);

  if (const std::optional<sdk::Order> order = simulate(request, graph, shares.of(budget));
      order && sdk::highest(profiler.profile(*order)) <= budget) {
    request.graph_schedule(*order);
    return SNUG_OK;
  }

  // A run that is pressed too hard thrashes, and may peak above a gentler one. These capacities do
  // not depend on the budget, so the smallest peak is found again when it is given as the budget.
  sdk::Order smallest = graph.baseline();
  std::uint64_t least = sdk::highest(profiler.profile(smallest));
  constexpr int patience = 4;
  std::uint64_t capacity = least;
  for (int tries_left = patience; tries_left > 0 && least > budget && !request.out_of_time();) {
    --tries_left;
    capacity -= capacity / 6;
    std::optional<sdk::Order> order = simulate(request, graph, shares.of(capacity));
    const std::uint64_t peak = order ? sdk::highest(profiler.profile(*order)) : least;
    if (peak >= least) continue;
    smallest = std::move(*order);
    least = peak;
    tries_left = patience;
  }
  request.graph_schedule(smallest);
  return least <= budget ? SNUG_OK : SNUG_NONE_FOUND;
}

}  // namespace
}  // namespace snug::adaptive

const snug_plugin* snug_plugin_entry(uint32_t host_abi_version) {
  static const snug::sdk::Checkpointing<snug::adaptive::plan, SNUG_USES_BUDGET> plugin(
      "adaptive", "Keeps activations until memory runs short, then evicts the least useful.",
      {{"high_water", SNUG_NUMBER, "1", "the share of the budget above which it evicts"},
       {"low_water", SNUG_NUMBER, "0.9", "the share of the budget that it evicts down to"}});
  return plugin.offer(host_abi_version);
}
