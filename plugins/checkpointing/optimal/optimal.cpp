#include <snug/checkpointing.hpp>
#include <snug/profile.hpp>
#include <snug/recompute.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "chain.hpp"
#include "recurrence.hpp"
#include "stages.hpp"
#include "table.hpp"

namespace snug::optimal {
namespace {

/// A repeated forward pass runs only the ops whose outputs are read before they are made again.
sdk::Order ops_of(const sdk::Graph& graph, std::span<const Stage> stages,
                  std::span<const Move> moves) {
  std::vector<bool> wanted(graph.tensor_count());
  const auto is_wanted = [&](std::uint32_t tensor) { return wanted[tensor]; };
  sdk::Order order;
  for (std::size_t index = moves.size(); index-- > 0;) {
    const auto [forward, stage] = moves[index];
    const bool repeated = forward && index >= stages.size();
    const OpRange range = forward ? stages[stage].forward : stages[stage].backward;
    for (std::uint32_t id = range.end; id-- > range.begin;) {
      const snug_op& op = graph.op(id);
      if (repeated && std::ranges::none_of(sdk::outputs(op), is_wanted)) continue;
      for (const std::uint32_t output : sdk::outputs(op)) wanted[output] = false;
      for (const std::uint32_t input : sdk::inputs(op)) wanted[input] = graph.rebuildable(input);
      order.push_back(id);
    }
  }
  std::ranges::reverse(order);
  return order;
}

/// What is left once the graph, the chain and the answer have their share.
std::uint64_t table_workspace(const sdk::Request& request, std::size_t stages) {
  const std::uint64_t others = 64 * (request.tensors().size() + request.ops().size()) +
                               (2 * sizeof(Link) + sizeof(Stage)) * stages;
  const std::uint64_t workspace = request.raw().workspace_bytes;
  return workspace - std::min(others, workspace - workspace / 8);
}

class Solver {
 public:
  Solver(const sdk::Request& request, const sdk::Graph& graph)
      : request_(request),
        graph_(graph),
        stages_(stages_of(graph)),
        chain_(chain_of(request, graph, stages_)),
        workspace_(table_workspace(request, stages_.size())) {}

  /// The cheapest schedule in the budget, or else the smallest that is not excessive.
  sdk::Order solve() const {
    const std::uint64_t floor = std::ranges::max(chain_, {}, &Link::backward_peak).backward_peak;
    Outcome outcome = std::max(request_.raw().budget_bytes, floor);
    while (const auto* bytes = std::get_if<std::uint64_t>(&outcome)) outcome = attempt(*bytes);
    return std::get<sdk::Order>(std::move(outcome));
  }

 private:
  /// A schedule, or the bytes to try next.
  using Outcome = std::variant<std::uint64_t, sdk::Order>;

  Outcome attempt(std::uint64_t bytes) const {
    const auto [count, levels] = resolution_for(chain_, bytes, workspace_);
    if (count == stages_.size()) return attempt(bytes, stages_, chain_, levels);

    std::vector<std::uint64_t> input_bytes(chain_.size());
    std::ranges::transform(chain_, input_bytes.begin(), &Link::input_bytes);
    const std::vector<Stage> groups = grouped(stages_, input_bytes, count);
    return attempt(bytes, groups, chain_of(request_, graph_, groups), levels);
  }

  Outcome attempt(std::uint64_t bytes, std::span<const Stage> stages, std::span<const Link> chain,
                  std::size_t levels) const {
    const Recurrence recurrence(chain);
    if (const std::uint64_t least = recurrence.least_bytes(recurrence.whole()); bytes < least)
      return least;
    const CostTable table(recurrence, bytes, levels);
    const double cost = graph_.baseline_cost() + table.extra_cost();
    if (bytes > request_.raw().budget_bytes && graph_.excessive(graph_.op_count(), cost))
      return bytes + bytes / 4 + 1;
    return ops_of(graph_, stages, table.cheapest_moves());
  }

  const sdk::Request& request_;
  const sdk::Graph& graph_;
  std::vector<Stage> stages_;
  std::vector<Link> chain_;
  std::uint64_t workspace_;
};

snug_status plan(const sdk::Request& request) {
  if (request.layers().empty()) throw sdk::BadOptions("it needs layers, and this graph has none");
  const std::uint64_t budget = request.raw().budget_bytes;
  const sdk::Graph graph(request);
  const auto peak_of = [&](const sdk::Order& order) {
    return sdk::highest(sdk::Profiler(request).profile(order));
  };
  sdk::Order order = graph.baseline();
  if (const std::uint64_t plain_peak = peak_of(order); plain_peak > budget) {
    sdk::Order solved = Solver(request, graph).solve();
    if (peak_of(solved) < plain_peak) order = std::move(solved);
  }
  request.graph_schedule(order);
  return peak_of(order) <= budget ? SNUG_OK : SNUG_NONE_FOUND;
}

}  // namespace
}  // namespace snug::optimal

const snug_plugin* snug_plugin_entry(uint32_t host_abi_version) {
  static const snug::sdk::Checkpointing<snug::optimal::plan, SNUG_USES_BUDGET> plugin(
      "optimal", "Finds the fastest way to recompute whole layers, by dynamic programming.");
  return plugin.offer(host_abi_version);
}
