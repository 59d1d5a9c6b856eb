module;
#include <algorithm>
#include <cstddef>
#include <numeric>
#include <optional>
#include <vector>

module snug.offload;

import :holdings;

namespace snug {
namespace {

void note(Holding& holding, const Holding::Use& use) {
  if (holding.uses.empty() || holding.uses.back().step != use.step) {
    holding.uses.push_back(use);
  } else if (use.output) {
    holding.uses.back().after = use.after;
    holding.uses.back().output = use.output;
  }
}

/// A micro-batch's own tensor must be able to pass between segments, however small it is.
bool should_stay(const Holding& holding) {
  if (holding.must_offload) return false;
  if (holding.uses.empty()) return true;
  return !holding.is_per_micro_batch() && (holding.is_small || holding.buffer);
}

void allow_streams(const Holdings& holdings, const std::vector<ByAxis<Index>>& units,
                   Holding& holding) {
  for (Holding::Use& use : holding.uses) {
    const Problem::Op& op = holdings.problem.ops[holdings.schedule[use.step]];
    const Problem::Cut* cut = op.cut_of(use.after);
    if (!cut || units[use.step][cut->axis] == 0) continue;
    const Bytes bytes = 2 * units[use.step][cut->axis] * cut->unit_bytes +
                        (cut->axis == TileAxis::Weights ? op.tile_scratch : 0);
    if (bytes < holding.size) use.streamed_bytes = bytes;
  }
}

}  // namespace

ByAxis<Index> tile_units(const Problem& problem, const Problem::Op& op, Tiling tiling) {
  constexpr Index fewest_tiles = 4;
  ByAxis<Bytes> whole;
  ByAxis<Bytes> unit;
  ByAxis<Index> aligned{1, 1};  // the fewest units that fill whole blocks of the tier
  for (const auto& [id, axis, unit_bytes] : op.cuts) {
    if (problem.tensors[id].replaces && std::ranges::count(op.outputs, id) > 0) continue;
    whole[axis] += problem.tensors[id].bytes;
    unit[axis] += unit_bytes;
    aligned[axis] =
        std::lcm(aligned[axis], problem.alignment / std::gcd(problem.alignment, unit_bytes));
  }
  if (!tiling.cuts_activations) whole.activations = 0;
  ByAxis<Index> units;
  for (const TileAxis axis : {TileAxis::Activations, TileAxis::Weights})
    if (whole[axis] / fewest_tiles > tiling.tile_bytes)
      units[axis] =
          aligned[axis] * std::max<Index>(tiling.tile_bytes / unit[axis] / aligned[axis], 1);
  return units;
}

Holdings::Holdings(const Problem& lowered, const Schedule& order, const Lifetimes& lifetimes,
                   const OffloadRequest& request, Tiling chosen)
    : problem(lowered), schedule(order), plain(lifetimes), tiling(chosen) {
  all.reserve(plain.buffers.size());
  for (std::size_t buffer = 0; buffer < plain.buffers.size(); ++buffer)
    all.push_back({.size = plain.buffers[buffer].size,
                   .kind = plain.kinds[buffer],
                   .buffer = buffer,
                   .movable = request.sharing.reuse});
  Table<TensorId, std::optional<std::size_t>> holder = plain.inputs;
  for (const TensorId id : holder.ids())  // an input is there from the start
    if (holder[id]) note(all[*holder[id]], {0, id, id, false});
  for (const TensorId id : persistent_order(problem)) {
    const bool must_offload = request.pinned && (*request.pinned)[id];
    holder[id] = all.size();
    all.push_back({.size = problem.tensors[id].bytes,
                   .kind = problem.tensors[id].kind,
                   .movable = !request.pinned || must_offload,
                   .must_offload = must_offload});
  }

  std::vector<ByAxis<Index>> units;
  for (Index step = 0; step < steps(); ++step) {
    const Problem::Op& op = problem.ops[schedule[step]];
    units.push_back(tile_units(problem, op, tiling));
    const bool updates = op.phase == Phase::Update;
    for (const TensorId id : op.inputs) note(all[*holder[id]], {step, id, id, updates});
    for (std::size_t output = 0; output < op.outputs.size(); ++output) {
      const TensorId id = op.outputs[output];
      const Problem::Tensor& tensor = problem.tensors[id];
      holder[id] = tensor.persistent ? holder[tensor.replaces.value_or(id)]
                                     : plain.steps[step].outputs[output];
      note(all[*holder[id]], {step, id, id, updates, output});
      if (tensor.result) all[*holder[id]].movable = false;
    }
  }

  for (Holding& holding : all) {
    holding.is_small = holding.size <= problem.alignment;
    if (should_stay(holding)) holding.movable = false;
    if (holding.movable && holding.kind != TensorKind::Input) allow_streams(*this, units, holding);
  }
}

}  // namespace snug
