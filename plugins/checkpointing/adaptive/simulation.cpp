#include "simulation.hpp"

#include <snug/profile.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <queue>
#include <span>
#include <utility>
#include <vector>

#include "regions.hpp"

namespace snug::adaptive {
namespace {

class Simulation {
 public:
  Simulation(const sdk::Request& request, const sdk::Graph& graph, WaterMarks marks)
      : poll_(request),
        graph_(graph),
        marks_(marks),
        regions_(graph),
        states_(graph.tensor_count()),
        missing_(graph.tensor_count()),
        expiring_(graph.op_count() + 1) {
    for (std::uint32_t tensor = 0; tensor < graph.tensor_count(); ++tensor) {
      if (graph.producer(tensor) == SNUG_NO_INDEX) admit(tensor);
      if (!graph.rebuildable(tensor)) expiring_[graph.last_need(tensor)].push_back(tensor);
    }
  }

  std::optional<sdk::Order> run() && {
    for (turn_ = 0; turn_ < graph_.op_count(); ++turn_) {
      // All that a turn will read is locked first, so no op runs twice in it. Rebuilding input by
      // input could evict one for the next, and take exponential time.
      const std::size_t first = order_.size();
      graph_.append_with_inputs(turn_, missing_, order_);
      const auto ops = std::span(order_).subspan(first);
      for (const std::uint32_t id : ops)
        for (const std::uint32_t input : sdk::inputs(graph_.op(id))) ++states_[input].locks;
      for (const std::uint32_t id : ops) {
        execute(id);
        if (poll_.out_of_time()) return std::nullopt;
      }
      for (const std::uint32_t tensor : expiring_[turn_]) release(tensor);
      if (graph_.excessive(order_.size(), cost_)) return std::nullopt;
    }
    return std::move(order_);
  }

 private:
  struct State {
    bool resident = false;
    bool listed = false;      ///< in `cache_`
    std::uint32_t locks = 0;  ///< the reads still to come in this turn
    std::size_t used_at = 0;
  };

  void execute(std::uint32_t id) {
    const snug_op& op = graph_.op(id);
    ++clock_;
    cost_ += op.cost;
    for (const std::uint32_t output : sdk::outputs(op)) release(output);  // an older copy
    for (const std::uint32_t input : sdk::inputs(op)) {
      --states_[input].locks;
      states_[input].used_at = clock_;
    }
    if (const std::uint64_t wanted = growth(op); used_ + wanted > marks_.high) make_room(wanted);

    for (const std::uint32_t output : sdk::outputs(op)) admit(output);
    for (const auto operands : {sdk::inputs(op), sdk::outputs(op)})
      for (const std::uint32_t tensor : operands)
        if (graph_.rebuildable(tensor) && spent(tensor)) evict(tensor);
  }

  /// Whether only a rebuild that nobody has asked for yet could read it again.
  bool spent(std::uint32_t tensor) const {
    const std::uint32_t until =
        graph_.rebuildable(tensor) ? graph_.last_use(tensor) : graph_.last_need(tensor);
    return states_[tensor].locks == 0 && until <= turn_;
  }

  /// The bytes that `op` takes beyond its inputs.
  std::uint64_t growth(const snug_op& op) const {
    std::uint64_t bytes = op.scratch_bytes;
    for (const std::uint32_t output : sdk::outputs(op))
      if (graph_.replaces(output) == SNUG_NO_INDEX) bytes += graph_.bytes(output);
    for (const snug_in_place pair : sdk::in_place(op)) {
      const std::uint32_t input = op.inputs[pair.input];
      const std::uint32_t output = op.outputs[pair.output];
      if (spent(input) && graph_.bytes(input) == graph_.bytes(output) &&
          graph_.replaces(output) == SNUG_NO_INDEX && sdk::may_overwrite(op, pair.output, input))
        return bytes - graph_.bytes(input);
    }
    return bytes;
  }

  /// The lowest goes first: cheap to rebuild, large, and long unused.
  double worth(std::uint32_t tensor) {
    const auto staleness = static_cast<double>(clock_ - states_[tensor].used_at);
    return regions_.cost_with(tensor) / (static_cast<double>(graph_.bytes(tensor)) * staleness);
  }

  void make_room(std::uint64_t wanted) {
    std::erase_if(cache_, [&](std::uint32_t tensor) {
      states_[tensor].listed = states_[tensor].resident;
      return !states_[tensor].resident;
    });
    std::vector<std::pair<double, std::uint32_t>> victims;
    for (const std::uint32_t tensor : cache_)
      if (states_[tensor].locks == 0 && states_[tensor].used_at < clock_ && !poll_.out_of_time())
        victims.emplace_back(worth(tensor), tensor);
    // Ranking a large cache has to pay for itself, however close the marks are.
    const std::size_t most_left = victims.size() - victims.size() / 256;

    std::priority_queue queue(std::greater{}, std::move(victims));
    while (!queue.empty() && (used_ + wanted > marks_.low || queue.size() > most_left)) {
      if (poll_.out_of_time()) return;
      const auto [ranked_at, tensor] = queue.top();
      queue.pop();
      if (const double now = worth(tensor); now > ranked_at)
        queue.emplace(now, tensor);  // a neighbour has gone since
      else
        evict(tensor);
    }
  }

  void admit(std::uint32_t tensor) {
    State& state = states_[tensor];
    state.resident = true;
    state.used_at = clock_;
    used_ += graph_.bytes(tensor);
    missing_[tensor] = false;
    regions_.remove(tensor);
    if (graph_.rebuildable(tensor) && graph_.bytes(tensor) > 0 &&
        !std::exchange(state.listed, true))
      cache_.push_back(tensor);
  }

  void release(std::uint32_t tensor) {
    if (std::exchange(states_[tensor].resident, false)) used_ -= graph_.bytes(tensor);
  }

  void evict(std::uint32_t tensor) {
    if (!states_[tensor].resident) return;
    release(tensor);
    missing_[tensor] = true;
    if (graph_.last_need(tensor) >= turn_) regions_.add(tensor);
  }

  sdk::DeadlinePoll poll_;
  const sdk::Graph& graph_;
  WaterMarks marks_;
  Regions regions_;
  std::vector<State> states_;
  std::vector<bool> missing_;
  std::vector<std::vector<std::uint32_t>> expiring_;  ///< by turn, of what cannot be rebuilt
  std::vector<std::uint32_t> cache_;                  ///< holds all that might be evicted

  sdk::Order order_;
  std::uint32_t turn_ = 0;  ///< the next op to run for the first time
  std::size_t clock_ = 0;
  std::uint64_t used_ = 0;
  double cost_ = 0;
};

}  // namespace

std::optional<sdk::Order> simulate(const sdk::Request& request, const sdk::Graph& graph,
                                   WaterMarks marks) {
  return Simulation(request, graph, marks).run();
}

}  // namespace snug::adaptive
