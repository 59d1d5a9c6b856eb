module;
#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

module snug.schedule;

namespace snug {

const TiledStep* Offloading::tiled_step(Index step) const {
  const auto found = std::ranges::lower_bound(tiled_steps, step, {}, &TiledStep::step);
  return found != tiled_steps.end() && found->step == step ? &*found : nullptr;
}

std::vector<Segment> Offloading::segments(Index steps) const {
  std::vector<Segment> found{{}};
  std::size_t next = 0;
  for (const Index start : segment_starts) {
    while (next < transfers.size() && std::pair(transfers[next].start, transfers[next].kind) <
                                          std::pair(start, Transfer::Kind::Load))
      ++next;
    found.back().upper = start;
    found.back().transfer_end = next;
    found.push_back({.lower = start, .first_transfer = next});
  }
  found.back().upper = steps;
  found.back().transfer_end = transfers.size();
  return found;
}

}  // namespace snug
