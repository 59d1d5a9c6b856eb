module;
#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

module snug.offload;

import :holdings;

namespace snug {
namespace {

/// The part of its time that a transfer costs even if no op waits for it: it takes a little of a
/// core and of the memory bus.
constexpr double interference = 0.1;

/// Follows the ops' clock and the link's through one segment, for one micro-batch.
class Simulation {
 public:
  Simulation(const Problem& problem, const Link& link, Occasion occasion)
      : problem_(problem), link_(link), occasion_(occasion) {}

  Traffic run(const Schedule& schedule, const Offloading& offloading, const Segment& segment) {
    std::vector<double> ready(segment.upper - segment.lower + 1);
    std::size_t next = segment.first_transfer;
    for (Index step = segment.lower; step <= segment.upper; ++step) {
      for (; next < segment.transfer_end && offloading.transfers[next].start == step; ++next)
        if (const Transfer& transfer = offloading.transfers[next]; transfer.runs_in(occasion_))
          ready[transfer.wait - segment.lower] = link_free_ =
              std::max(link_free_, now_) + copy(transfer.kind, transfer.tensor, 1, 1);
      wait_until(ready[step - segment.lower]);
      if (step == segment.upper) break;
      const Problem::Op& op = problem_.ops[schedule[step]];
      if (op.phase == Phase::Update && !occasion_.updates) continue;
      if (const TiledStep* tiled = offloading.tiled_step(step))
        stream(op, *tiled);
      else
        now_ += op.cost;
    }
    return traffic_;
  }

 private:
  /// Counts so many copies of a tensor, each in that many tiles. Returns the link's time for them.
  double copy(Transfer::Kind kind, TensorId id, Index copies, Index tiles) {
    const Bytes bytes = copies * problem_.tensors[id].bytes;
    (kind == Transfer::Kind::Load ? traffic_.read : traffic_.written) += bytes;
    const double seconds =
        static_cast<double>(copies * tiles) * link_.seconds_for(problem_.tensors[id].bytes / tiles);
    traffic_.seconds += interference * seconds;
    return seconds;
  }

  void wait_until(double time) {
    traffic_.seconds += std::max(time - now_, 0.0);
    now_ = std::max(now_, time);
  }

  /// The first tile waits for the link, and the rest overlap the op.
  void stream(const Problem::Op& op, const TiledStep& tiled) {
    ByAxis<Index> tiles{1, 1};
    for (const Stream& stream : tiled.streams) {
      const auto [id, axis, unit_bytes] = *op.cut_of(stream.tensor());
      tiles[axis] = divide_up(problem_.tensors[id].bytes, tiled.units[axis] * unit_bytes);
    }
    double copying = 0;
    double exposed = 0;
    for (const Stream& stream : tiled.streams) {
      const auto [id, axis, unit_bytes] = *op.cut_of(stream.tensor());
      const Index rounds = axis == TileAxis::Weights ? tiles.activations : 1;
      const bool adds = problem_.tensors[id].persistent && occasion_.accumulates;
      const double seconds =
          copy(Transfer::Kind::Load, id, stream.input || adds ? rounds : rounds - 1, tiles[axis]) +
          copy(Transfer::Kind::Store, id, stream.output ? rounds : 0, tiles[axis]);
      copying += seconds;
      exposed += seconds / static_cast<double>(rounds * tiles[axis]);
    }
    const double computing = op.cost +
                             static_cast<double>(tiles.activations - 1) * op.tile_cost.activations +
                             static_cast<double>(tiles.weights - 1) * op.tile_cost.weights;
    link_free_ = std::max(link_free_, now_) + std::max(copying, computing + exposed);
    now_ += op.cost;
    wait_until(link_free_);
  }

  const Problem& problem_;
  const Link& link_;
  Occasion occasion_;
  Traffic traffic_;
  double now_ = 0;
  double link_free_ = 0;
};

/// One of each kind among `count` things in a row, and how many there are of that kind.
std::vector<std::pair<Index, Index>> first_middle_and_last(Index count) {
  std::vector<std::pair<Index, Index>> kinds{{count - 1, 1}};
  if (count > 1) kinds.emplace_back(0, 1);
  if (count > 2) kinds.emplace_back(1, count - 2);
  return kinds;
}

}  // namespace

Traffic traffic_of(const Problem& problem, const Schedule& schedule, const Offloading& offloading,
                   const OffloadRequest& request) {
  Traffic total;
  const std::vector<Segment> segments = offloading.segments(std::ssize(schedule));
  const Index sweeps = divide_up(request.passes, offloading.sweep);
  for (const auto [sweep, like_sweeps] : first_middle_and_last(sweeps)) {
    const Occasion whole = Occasion{.carries = request.carries}.within(sweep, sweeps);
    const Index count = std::min(offloading.sweep, request.passes - sweep * offloading.sweep);
    for (const auto [micro_batch, like_it] : first_middle_and_last(count))
      for (const Index times = like_sweeps * like_it; const Segment& segment : segments) {
        const Traffic one = Simulation(problem, request.link, whole.within(micro_batch, count))
                                .run(schedule, offloading, segment);
        total = {total.read + times * one.read, total.written + times * one.written,
                 total.seconds + static_cast<double>(times) * one.seconds};
      }
  }
  return total;
}

}  // namespace snug
