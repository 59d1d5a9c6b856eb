// The greedy search: drop until the schedule fits, then take back what was not needed.
#pragma once

#include <snug/checkpointing.hpp>
#include <snug/profile.hpp>
#include <snug/recompute.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "choose.hpp"
#include "trace.hpp"

namespace snug::cost_based {

/// Each part traces the schedule a bounded number of times, so it takes about linear time. At
/// the request's deadline each stops, with the best that it has.
class Search {
 public:
  Search(const sdk::Request& request, const sdk::Graph& graph);

  const Trace& trace() const { return trace_; }

  /// Drops what meets the thresholds, unless rebuilding it would raise the peak.
  void follow(Thresholds thresholds);

  /// Lowers the peak a slice at a time, and ends on the lowest that it saw. The budget only says
  /// when to stop, so a peak that is reached for one budget is reached for all that allow it.
  void descend_to(std::uint64_t budget);

  /// Undoes the drops that a peak of `limit` can do without, the dearest first.
  void take_back(std::uint64_t limit);

 private:
  void add(std::vector<Drop> drops);
  void keep_first(std::size_t count);
  bool may_have_room(const Drop& drop, std::uint64_t limit) const;
  bool try_without(std::span<Drop> drops, std::uint64_t limit);

  sdk::Request request_;
  sdk::DeadlinePoll poll_;
  const sdk::Graph& graph_;
  sdk::Profiler profiler_;
  std::vector<Drop> drops_;
  Trace trace_;
};

}  // namespace snug::cost_based
