// A problem and its plan, as lines of numbers. A line's first letter says what it is, and a number
// that is missing is 0. Where something may be absent, -1 says so.
//
//   arena BYTES FLOOR TIER_BYTES ALIGNMENT SOURCE_BYTES
//   tensor BYTES KIND PERSISTENT RESULT REPLACES HOME SLOT HAS_SOURCE
//   op PHASE ONCE SCRATCH TILE_SCRATCH, and then: reads TENSOR...; writes TENSOR...;
//     in-place OUTPUT INPUT; cut TENSOR AXIS UNIT_BYTES
//   step OP SCRATCH ADDRESS...
//   move KIND WHEN TENSOR ADDRESS SLOT START WAIT ONCE_A_SWEEP
//   units STEP OF_ACTIVATIONS OF_WEIGHTS, and then: flow INPUT OUTPUT SLOT WINDOW
//   layers SWEEP MICRO_BATCH_BYTES SEGMENT_START...
#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <span>
#include <vector>

#include "targets.hpp"

import snug.schedule;
import snug.verify;

namespace snug::fuzz {
namespace {

class Numbers {
 public:
  explicit Numbers(std::string_view line) : rest_(line) {}

  bool more() {
    rest_.remove_prefix(std::min(rest_.find_first_of("-0123456789", 1), rest_.size()));
    return !rest_.empty();
  }

  template <class T = Index>
  T next() {
    return more() ? here<T>() : T{};
  }

  template <class T>
  std::optional<T> maybe() {
    const Index value = next();
    return value == -1 ? std::nullopt : std::optional(static_cast<T>(value));
  }

  template <class T>
  std::vector<T> all() {
    std::vector<T> values;
    while (more()) values.push_back(here<T>());
    return values;
  }

 private:
  template <class T>
  T here() {
    Index value = rest_.starts_with('-') ? INT64_MIN : INT64_MAX;  // if it overflows
    const char* const end = std::from_chars(rest_.begin(), rest_.end(), value).ptr;
    rest_.remove_prefix(end - rest_.begin());
    return static_cast<T>(value);
  }

  std::string_view rest_;
};

void read_operands(char kind, Numbers& line, Problem::Op& op) {
  if (kind == 'r') op.inputs = line.all<TensorId>();
  if (kind == 'w') op.outputs = line.all<TensorId>();
  if (kind == 'i') op.in_place.push_back({line.next<std::uint32_t>(), line.next<std::uint32_t>()});
  if (kind == 'c') op.cuts.push_back({line.next<TensorId>(), line.next<TileAxis>(), line.next()});
}

void read_line(char kind, Numbers line, Problem& problem, Plan& plan) {
  if (kind == 'a') {
    for (Bytes* size : {&plan.arena_bytes, &plan.floor, &plan.offloading.bytes, &problem.alignment,
                        &plan.offloading.source_bytes})
      *size = line.next();
  } else if (kind == 't') {
    const TensorId id =
        problem.tensors.add({"t", line.next(), line.next<TensorKind>(), line.next<bool>(),
                             line.next<bool>(), line.maybe<TensorId>()});
    plan.homes.add(line.maybe<Bytes>());
    plan.offloading.slots.add(line.maybe<Bytes>());
    problem.tensors[id].has_source = line.next<bool>();
  } else if (kind == 'o') {
    Problem::Op& op = problem.ops[problem.ops.add({.name = "op"})];
    op.phase = line.next<Phase>();
    op.once = line.next<bool>();
    op.scratch = line.next();
    op.tile_scratch = line.next();
  } else if (kind == 's') {
    Plan::Step& step = plan.steps.emplace_back(line.next<OpId>());
    step.scratch = line.next();
    step.outputs = line.all<Bytes>();
  } else if (kind == 'm') {
    plan.offloading.transfers.push_back({line.next<Transfer::Kind>(), line.next<Transfer::When>(),
                                         line.next<TensorId>(), line.next(), line.next(),
                                         line.next(), line.next(), line.next<bool>()});
  } else if (kind == 'u') {
    plan.offloading.tiled_steps.push_back({line.next(), {line.next(), line.next()}});
  } else if (kind == 'f' && !plan.offloading.tiled_steps.empty()) {
    plan.offloading.tiled_steps.back().streams.push_back(
        {line.maybe<TensorId>(), line.maybe<TensorId>(), line.next(), line.next()});
  } else if (kind == 'l') {
    plan.offloading.sweep = line.next();
    plan.offloading.micro_batch_bytes = line.next();
    plan.offloading.segment_starts = line.all<Index>();
  } else if (problem.ops.size() > 0) {
    read_operands(kind, line, problem.ops[static_cast<OpId>(problem.ops.size() - 1)]);
  }
}

/// What an executor relies on for its own safety.
void check_bounds(const Problem& problem, const VerifiedPlan& verified) {
  const Plan& plan = verified.plan();
  const auto inside = [](Bytes address, Bytes size, Bytes room) {
    require(address >= 0 && size >= 0 && size <= room && address <= room - size,
            "all that a verified plan touches is inside the arena or the tier");
  };
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const Plan::Step& step = plan.steps[index];
    const Problem::Op& op = problem.ops[step.op];
    inside(step.scratch, op.scratch, plan.arena_bytes);
    const TiledStep* tiled = plan.offloading.tiled_step(static_cast<Index>(index));
    const auto streams = tiled ? std::span(tiled->streams) : std::span<const Stream>();
    for (const Stream& stream : streams) {
      const auto [id, axis, unit_bytes] = *op.cut_of(stream.tensor());
      inside(stream.window, 2 * tiled->units[axis] * unit_bytes, plan.arena_bytes - step.scratch);
      inside(stream.slot, problem.tensors[id].bytes, plan.offloading.bytes);
    }
    for (std::size_t i = 0; i < op.inputs.size(); ++i)
      if (std::ranges::count(streams, op.inputs[i], &Stream::input) == 0)
        inside(verified.inputs(index)[i], problem.tensors[op.inputs[i]].bytes, plan.arena_bytes);
    for (std::size_t i = 0; i < op.outputs.size(); ++i)
      if (std::ranges::count(streams, op.outputs[i], &Stream::output) == 0)
        inside(step.outputs[i], problem.tensors[op.outputs[i]].bytes, plan.arena_bytes);
  }
  for (const Transfer& transfer : plan.offloading.transfers) {
    inside(transfer.address, problem.tensors[transfer.tensor].bytes, plan.arena_bytes);
    inside(transfer.slot, problem.tensors[transfer.tensor].bytes, plan.offloading.bytes);
  }
}

}  // namespace

void verifier(std::string_view input) {
  Problem problem;
  Plan plan;
  for (const auto line : std::views::split(input, '\n'))
    if (!line.empty()) read_line(line.front(), Numbers({line.begin(), line.end()}), problem, plan);
  check_bounds(problem, VerifiedPlan::verify(problem, plan));
}

}  // namespace snug::fuzz
