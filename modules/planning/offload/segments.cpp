// Layer-major order, after GreedySnake: a segment of the steps runs for every micro-batch before
// the next begins. Its weights are then loaded once, but what it hands to a later segment goes
// through the tier. Dynamic programming finds the boundaries at which the least is moved.
module;
#include <algorithm>
#include <cstddef>
#include <limits>
#include <optional>
#include <vector>

module snug.offload;

import :holdings;

namespace snug {
namespace {

/// A use of a holding, as its step sees it.
struct Touch {
  const Holding* holding;
  Index previous;  ///< the step of the use before, or -1
  bool is_dirty;   ///< the tier's copy would be stale, since that use wrote it
};

/// A segment may not start inside an update, nor where that would reorder a sum or lose a tensor
/// that cannot move.
std::vector<bool> allowed_starts(const Holdings& holdings) {
  std::vector<bool> allowed;
  for (const OpId op : holdings.schedule)
    allowed.push_back(holdings.problem.ops[op].phase != Phase::Update);
  for (const Holding& holding : holdings.all) {
    std::vector<Index> steps;
    bool changes = false;
    for (const Holding::Use& use : holding.uses) {
      if (use.updates && !holding.buffer) continue;
      steps.push_back(use.step);
      changes = changes || use.output;
    }
    const bool cannot_pass = holding.is_per_micro_batch() && !holding.movable;
    const bool is_summed = !holding.buffer && changes;
    if (!steps.empty() && (cannot_pass || is_summed))
      std::fill(allowed.begin() + steps.front() + 1, allowed.begin() + steps.back() + 1, false);
  }
  return allowed;
}

/// At each step, what it uses beside the weights, and the activations that its layer will use soon.
std::vector<Bytes> working_bytes(const Holdings& holdings) {
  const Index soon = 2 * holdings.steps() / std::max<Index>(std::ssize(holdings.problem.layers), 1);
  std::vector<Buffer> buffers;
  for (const Holding& holding : holdings.all) {
    if (holding.kind == TensorKind::Scratch)
      buffers.push_back(holdings.plain.buffers[*holding.buffer]);
    for (std::size_t index = 0; index < holding.uses.size(); ++index) {
      const Holding::Use& use = holding.uses[index];
      const Index next =
          index + 1 < holding.uses.size() ? holding.uses[index + 1].step : use.step + 1;
      if (holding.buffer)
        buffers.push_back({holding.size, use.step, next - use.step <= soon ? next : use.step + 1});
      else if (holding.kind == TensorKind::State)
        buffers.push_back(
            {use.streamed_bytes > 0 ? use.streamed_bytes : holding.size, use.step, use.step + 1});
    }
  }
  return live_bytes(buffers, holdings.schedule.size());
}

std::vector<std::vector<Touch>> touches_by_step(const Holdings& holdings) {
  std::vector<std::vector<Touch>> touches(holdings.schedule.size());
  for (const Holding& holding : holdings.all)
    for (Touch touch{&holding, -1, false}; const Holding::Use& use : holding.uses) {
      if (!holding.movable || (use.updates && !holding.buffer)) continue;
      touches[use.step].push_back(touch);
      touch = {&holding, use.step, use.output.has_value()};
    }
  return touches;
}

/// What a segment moves, as it grows by one step after another.
struct SegmentTraffic {
  const OffloadRequest& request;
  Index lower;
  Bytes weights = 0;
  Bytes most_working = 0;
  double unavoidable_seconds = 0;  ///< for its weights once, and for what each micro-batch brings

  void add_step(const std::vector<Touch>& touches, Bytes working) {
    most_working = std::max(most_working, working);
    for (const auto& [holding, previous, is_dirty] : touches) {
      if (previous >= lower) continue;
      const double seconds = request.link.seconds_for(holding->size);
      if (!holding->buffer) {
        weights += holding->size;
        unavoidable_seconds += seconds;
      } else if (previous >= 0) {
        unavoidable_seconds += static_cast<double>(request.passes * (is_dirty ? 2 : 1)) * seconds;
      }
    }
  }

  /// What does not fit in the `limit` goes out and in again for each micro-batch.
  double seconds_within(Bytes limit) const {
    const Bytes excess = std::clamp<Bytes>(weights + most_working - limit, 0, weights);
    return unavoidable_seconds + 2 * static_cast<double>(request.passes) *
                                     static_cast<double>(excess) / request.link.bytes_per_second;
  }
};

}  // namespace

Boundaries choose_segments(const Holdings& holdings, const OffloadRequest& request, Bytes limit) {
  const Index steps = holdings.steps();
  std::vector<bool> allowed = allowed_starts(holdings);
  allowed.push_back(true);
  allowed[0] = true;
  const std::vector<Bytes> working = working_bytes(holdings);
  const std::vector<std::vector<Touch>> touches = touches_by_step(holdings);

  // For each step, the link's least time up to there, and the start of the segment that ends there.
  std::vector<double> least(steps + 1, std::numeric_limits<double>::infinity());
  std::vector<Index> start(steps + 1);
  least[0] = 0;
  for (Index lower = 0; lower < steps; ++lower) {
    SegmentTraffic traffic{request, lower};
    bool goes_on = allowed[lower];
    for (Index upper = lower + 1; upper <= steps && goes_on; ++upper) {
      traffic.add_step(touches[upper - 1], working[upper - 1]);
      if (!allowed[upper]) continue;
      goes_on = traffic.weights <= 2 * limit;
      if (const double total = least[lower] + traffic.seconds_within(limit); total < least[upper]) {
        least[upper] = total;
        start[upper] = lower;
      }
    }
  }

  Boundaries boundaries{{steps}};
  while (boundaries.steps.back() > 0) boundaries.steps.push_back(start[boundaries.steps.back()]);
  std::ranges::reverse(boundaries.steps);
  return boundaries;
}

}  // namespace snug
