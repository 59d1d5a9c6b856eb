// The random edits that the search chooses from.
#pragma once

#include "graph.hpp"
#include "profile.hpp"
#include "random.hpp"
#include "timeline.hpp"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace anneal {

class Moves {
 public:
  Moves(const Graph& graph, Timeline& timeline, Profile& profile, Random& random)
      : graph_(graph), timeline_(timeline), profile_(profile), random_(random) {}

  /// Makes a trial on the timeline, which may be empty or invalid.
  void propose();
  /// A trial that runs one step earlier or later.
  void shift();

 private:
  void recompute();
  void keep();

  std::uint32_t room_after(std::uint32_t index) const;
  std::uint32_t room_before(std::uint32_t index);
  std::uint32_t distance(std::uint32_t most);
  OpId producer_of(StepId id, std::size_t position) const;
  bool idle_at(const Timeline::Use& use, std::uint32_t index) const;
  void rebuild(OpId op, std::uint32_t index, std::uint32_t tight);

  const Graph& graph_;
  Timeline& timeline_;
  Profile& profile_;
  Random& random_;
  std::vector<StepId> pending_;
};

}  // namespace anneal
