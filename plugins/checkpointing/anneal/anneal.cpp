#include "graph.hpp"
#include "search.hpp"

#include <snug/checkpointing.hpp>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>

namespace anneal {
namespace {

Order starting_order(const snug_plan_request& request) {
  Order order;
  for (const snug_action action : std::span(request.start, request.start_count))
    order.push_back(action.index);
  if (order.empty()) {
    order.resize(request.problem->op_count);
    std::iota(order.begin(), order.end(), 0);
  }
  return order;
}

snug_status plan(const snug::sdk::Request& request) {
  if (request.ops().empty()) {
    request.graph_schedule({});
    return SNUG_OK;
  }
  const snug_plan_request& raw = request.raw();
  const Graph graph(request);
  const Bytes budget = clamped(raw.budget_bytes);
  const Bytes least = graph.least_peak();
  const Solution found = search(request, graph, starting_order(raw), std::max(budget, least));
  request.graph_schedule(found.order);
  if (found.peak <= budget) return SNUG_OK;
  const bool proven = budget < least;
  raw.explain(raw.host, proven ? "the inputs, the results or one op alone exceed the budget"
                               : "the search found no schedule within the budget");
  return proven ? SNUG_INFEASIBLE : SNUG_NONE_FOUND;
}

}  // namespace
}  // namespace anneal

const snug_plugin* snug_plugin_entry(uint32_t host_abi_version) {
  static const snug::sdk::Checkpointing<anneal::plan, SNUG_USES_BUDGET | SNUG_REFINES> plugin(
      "anneal", "Reorders and recomputes single ops of any graph, by simulated annealing.");
  return plugin.offer(host_abi_version);
}
