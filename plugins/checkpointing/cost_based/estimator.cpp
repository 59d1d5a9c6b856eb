#include "estimator.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

namespace snug::cost_based {
namespace {

/// Bounds the time that one estimate takes.
constexpr std::size_t longest_rebuild = 64;

/// An op that is repeated later anyway only moves, which costs no time. It is still charged in
/// part, since its output then waits longer; this keeps stretches of dropped tensors short.
constexpr double charge_for_moving = 0.25;

}  // namespace

Estimator::Estimator(const sdk::Graph& graph, const Trace& trace)
    : graph_(graph), trace_(trace), copies_(graph.tensor_count()), visited_(graph.tensor_count()) {
  // Each tensor starts with a copy from before the first step, which only an input uses.
  for (std::uint32_t id = 0; id < graph.tensor_count(); ++id) last_copy_.push_back(id);

  for (std::uint32_t step = 0; step < trace.order.size(); ++step) {
    const snug_op& op = graph.op(trace.order[step]);
    for (const std::uint32_t input : sdk::inputs(op)) {
      const std::uint32_t from = std::exchange(copies_[last_copy_[input]].last_used, step);
      if (graph.rebuildable(input) && from + 1 < step && trace.turns[from] < trace.turns[step])
        gaps_.push_back({input, from, step});
    }
    for (const std::uint32_t output : sdk::outputs(op)) {
      copies_.push_back({step, step, last_copy_[output]});
      last_copy_[output] = static_cast<std::uint32_t>(copies_.size() - 1);
    }
  }
}

std::optional<Estimate> Estimator::estimate(const Gap& gap, std::uint32_t step) {
  met_smaller_ = false;
  std::optional<Estimate> rebuilding = estimate(gap, step, 0);
  if (!met_smaller_) return rebuilding;
  std::optional<Estimate> holding = estimate(gap, step, graph_.bytes(gap.tensor));
  if (!holding || (rebuilding && rebuilding->drop.cost_per_byte() <= holding->drop.cost_per_byte()))
    return rebuilding;
  return holding;
}

std::optional<Estimate> Estimator::estimate(const Gap& gap, std::uint32_t step,
                                            std::uint64_t hold_below) {
  ++walk_;
  Estimate estimate{{.cuts = {{gap.tensor, trace_.turns[gap.from] + 1}}}};
  std::uint64_t held = 0;
  const auto rebuild = [&](std::uint32_t tensor, double charge) {
    rebuilt_.push_back(graph_.producer(tensor));
    estimate.drop.cost += charge * graph_.op(rebuilt_.back()).cost;
  };
  const auto obtain = [&](std::uint32_t tensor) {
    const std::uint32_t index = copy_before(tensor, gap.to);
    const Copy& copy = copies_[index];
    const std::uint32_t spent_in = trace_.turns[copy.last_used];
    const bool spent = copy.last_used < step;
    const bool can_cut = spent && graph_.rebuildable(tensor) && spent_in < trace_.turns[gap.to];
    if (can_cut && index != last_copy_[tensor]) {
      rebuild(tensor, charge_for_moving);
    } else if (can_cut && graph_.bytes(tensor) >= hold_below) {
      met_smaller_ = met_smaller_ || graph_.bytes(tensor) < graph_.bytes(gap.tensor);
      estimate.drop.cuts.push_back({tensor, spent_in + 1});
      rebuild(tensor, 1);
    } else {
      estimate.sources.push_back(tensor);
      if (spent) held += graph_.bytes(tensor);
    }
  };

  rebuilt_.clear();
  rebuild(gap.tensor, 1);
  for (std::size_t next = 0; next < rebuilt_.size(); ++next) {
    if (next == longest_rebuild) return std::nullopt;
    for (const std::uint32_t input : sdk::inputs(graph_.op(rebuilt_[next])))
      if (graph_.bytes(input) > 0 && first_visit(input)) obtain(input);
  }
  if (held > graph_.bytes(gap.tensor) || graph_.bytes(gap.tensor) == 0) return std::nullopt;
  // An even trade is a last resort: it frees nothing, but other drops can use what it holds.
  estimate.drop.bytes = std::max<std::uint64_t>(graph_.bytes(gap.tensor) - held, 1);
  return estimate;
}

std::uint32_t Estimator::copy_before(std::uint32_t tensor, std::uint32_t step) const {
  std::uint32_t index = last_copy_[tensor];
  while (copies_[index].written >= step) index = copies_[index].earlier;
  return index;
}

bool Estimator::first_visit(std::uint32_t tensor) {
  return std::exchange(visited_[tensor], walk_) != walk_;
}

}  // namespace snug::cost_based
