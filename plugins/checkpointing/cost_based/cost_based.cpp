#include <snug/checkpointing.hpp>
#include <snug/profile.hpp>
#include <snug/recompute.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include "choose.hpp"
#include "trace.hpp"

namespace snug::cost_based {
namespace {

/// Drops until the schedule fits, then takes back what was not needed. Each part traces the
/// schedule a bounded number of times, and stops at the request's deadline with its best so far.
class Search {
 public:
  Search(const sdk::Request& request, const sdk::Graph& graph)
      : request_(request),
        poll_(request),
        graph_(graph),
        profiler_(request),
        trace_(trace_of(graph, profiler_, {})) {}

  const Trace& trace() const { return trace_; }

  /// Drops what meets the thresholds, unless rebuilding it would raise the peak.
  void follow(Thresholds thresholds) {
    if (request_.out_of_time()) return;
    const std::uint64_t peak = trace_.peak;
    const std::size_t count = drops_.size();
    add(drops_within(graph_, trace_, thresholds, poll_));
    if (trace_.peak > peak) keep_first(count);
  }

  /// Lowers the peak a slice at a time, and ends on the lowest that it saw. The budget only says
  /// when to stop, so a peak that is reached for one budget is reached for all that allow it.
  void descend_to(std::uint64_t budget) {
    constexpr int most_rounds = 150;
    constexpr int patience = 16;  // rebuilding makes new peaks, which take some rounds to clear
    const std::uint64_t slices = graph_.op_count() < 10'000 ? 16 : 6;

    std::uint64_t lowest = trace_.peak;
    std::size_t drops_at_lowest = drops_.size();
    for (int round = 0, last_round = patience; round < last_round && lowest > budget; ++round) {
      if (request_.out_of_time()) break;
      const std::uint64_t level = trace_.peak - trace_.peak / slices - 1;
      std::vector<Drop> drops = drops_down_to(graph_, trace_, level, poll_);
      if (drops.empty()) break;
      add(std::move(drops));
      if (graph_.excessive(trace_.order.size(), trace_.cost)) break;
      if (trace_.peak >= lowest) continue;
      lowest = trace_.peak;
      drops_at_lowest = drops_.size();
      last_round = std::min(round + 1 + patience, most_rounds);
    }
    keep_first(drops_at_lowest);
  }

  /// Undoes the drops that a peak of `limit` can do without, the dearest first.
  void take_back(std::uint64_t limit) {
    constexpr std::size_t most_trials = 150;
    constexpr std::size_t most_steps = 2'000'000;
    std::size_t trials = std::min(most_trials, most_steps / (trace_.order.size() + 1));

    std::ranges::stable_sort(drops_, std::greater{}, &Drop::cost_per_byte);
    // Needless drops come in runs, so each success doubles the number that are tried at once.
    std::size_t batch = 1;
    for (std::size_t next = 0; next < drops_.size() && trials > 0 && !poll_.out_of_time();) {
      if (!may_have_room(drops_[next], limit)) {
        ++next;
        continue;
      }
      if (request_.out_of_time()) return;
      --trials;
      batch = std::min(batch, drops_.size() - next);
      if (try_without(std::span(drops_).subspan(next, batch), limit)) {
        next += batch;
        batch *= 2;
      } else if (batch > 1) {
        batch /= 2;
      } else {
        ++next;
      }
    }
  }

 private:
  void add(std::vector<Drop> drops) {
    if (drops.empty()) return;
    std::ranges::move(drops, std::back_inserter(drops_));
    trace_ = trace_of(graph_, profiler_, drops_);
  }

  void keep_first(std::size_t count) {
    if (count == drops_.size()) return;
    drops_.resize(count);
    trace_ = trace_of(graph_, profiler_, drops_);
  }

  /// Whether the tensor could stay until its rebuilding starts. This spares most trials that fail.
  bool may_have_room(const Drop& drop, std::uint64_t limit) const {
    constexpr std::size_t farthest = 4096;
    const std::size_t first =
        std::ranges::lower_bound(trace_.turns, drop.cuts.front().turn) - trace_.turns.begin();
    for (std::size_t step = first; step < std::min(first + farthest, trace_.order.size()); ++step) {
      const auto is_rebuilt = [&](Cut cut) {
        return graph_.producer(cut.tensor) == trace_.order[step];
      };
      if (std::ranges::any_of(drop.cuts, is_rebuilt)) return true;
      if (trace_.memory[step] + drop.bytes > limit) return false;
    }
    return true;
  }

  /// Leaves the drops empty if the schedule is no worse without them.
  bool try_without(std::span<Drop> drops, std::uint64_t limit) {
    std::vector<Drop> removed(drops.size());
    std::ranges::swap_ranges(drops, removed);
    Trace trace = trace_of(graph_, profiler_, drops_);
    if (trace.peak > limit || trace.cost > trace_.cost) {
      std::ranges::swap_ranges(drops, removed);
      return false;
    }
    trace_ = std::move(trace);
    return true;
  }

  sdk::Request request_;
  sdk::DeadlinePoll poll_;
  const sdk::Graph& graph_;
  sdk::Profiler profiler_;
  std::vector<Drop> drops_;
  Trace trace_;
};

double mean_cost_per_byte(const sdk::Graph& graph) {
  double cost = 0;
  double bytes = 0;
  for (std::uint32_t id = 0; id < graph.op_count(); ++id) {
    if (graph.op(id).phase != SNUG_FORWARD) continue;
    cost += graph.op(id).cost;
    for (const std::uint32_t output : sdk::outputs(graph.op(id)))
      bytes += static_cast<double>(graph.bytes(output));
  }
  return cost / std::max(bytes, 1.0);
}

Thresholds thresholds_of(const sdk::Request& request, const sdk::Graph& graph) {
  const std::int64_t bytes = request.option("min_saving").integer;
  const double relative_cost = request.option("max_relative_cost").number;
  if (bytes < 0) throw sdk::BadOptions("\"min_saving\" must not be negative");
  if (relative_cost < 0) throw sdk::BadOptions("\"max_relative_cost\" must not be negative");
  return {static_cast<std::uint64_t>(bytes), relative_cost * mean_cost_per_byte(graph)};
}

snug_status plan(const sdk::Request& request) {
  const std::uint64_t budget = request.raw().budget_bytes;
  const sdk::Graph graph(request);
  Search search(request, graph);
  const bool tight = search.trace().peak > budget;
  search.follow(thresholds_of(request, graph));
  if (tight) {
    search.descend_to(budget);
    search.take_back(std::max(budget, search.trace().peak));
  }
  request.graph_schedule(search.trace().order);
  return search.trace().peak <= budget ? SNUG_OK : SNUG_NONE_FOUND;
}

}  // namespace
}  // namespace snug::cost_based

const snug_plugin* snug_plugin_entry(uint32_t host_abi_version) {
  static const snug::sdk::Checkpointing<snug::cost_based::plan, SNUG_USES_BUDGET> plugin(
      "cost_based", "Keeps what is dear to recompute per byte, and recomputes what is cheap.",
      {{"min_saving", SNUG_INTEGER, "4096", "the fewest bytes worth a recomputation"},
       {"max_relative_cost", SNUG_NUMBER, "0.5",
        "the most cost per byte worth paying, where 1 is the forward pass's mean"}});
  return plugin.offer(host_abi_version);
}
