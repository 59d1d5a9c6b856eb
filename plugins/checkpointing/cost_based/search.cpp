#include "search.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <utility>

namespace snug::cost_based {

Search::Search(const sdk::Request& request, const sdk::Graph& graph)
    : request_(request),
      poll_(request),
      graph_(graph),
      profiler_(request),
      trace_(trace_of(graph, profiler_, {})) {}

void Search::follow(Thresholds thresholds) {
  if (request_.out_of_time()) return;
  const std::uint64_t peak = trace_.peak;
  const std::size_t count = drops_.size();
  add(drops_within(graph_, trace_, thresholds, poll_));
  if (trace_.peak > peak) keep_first(count);
}

void Search::descend_to(std::uint64_t budget) {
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

void Search::take_back(std::uint64_t limit) {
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

void Search::add(std::vector<Drop> drops) {
  if (drops.empty()) return;
  std::ranges::move(drops, std::back_inserter(drops_));
  trace_ = trace_of(graph_, profiler_, drops_);
}

void Search::keep_first(std::size_t count) {
  if (count == drops_.size()) return;
  drops_.resize(count);
  trace_ = trace_of(graph_, profiler_, drops_);
}

/// Whether the tensor could stay until its rebuilding starts. This spares most trials that fail.
bool Search::may_have_room(const Drop& drop, std::uint64_t limit) const {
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
bool Search::try_without(std::span<Drop> drops, std::uint64_t limit) {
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

}  // namespace snug::cost_based
