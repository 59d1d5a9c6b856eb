module;
#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

module snug.offload;

import :holdings;

namespace snug {
namespace {

using Kind = Transfer::Kind;
using When = Transfer::When;
using Uses = std::span<const Holding::Use>;

/// One spell of a holding in the arena.
struct Stay {
  Uses uses;
  bool is_first;  ///< it has the holding's first use
  bool is_last;
  bool for_the_sweep;
};

std::vector<Stay> stays_of(const Holding& holding, const Residency& residency) {
  std::vector<Stay> stays;
  const Uses uses = holding.uses;
  for (std::size_t first = 0, use = 0; use < uses.size(); ++use) {
    const auto [is_whole, until_next, for_the_sweep] = residency.uses[use];
    const bool is_last = use + 1 == uses.size();
    if (until_next && !is_last) continue;
    if (is_whole)
      stays.push_back({uses.subspan(first, use + 1 - first), first == 0, is_last, for_the_sweep});
    first = use + 1;
  }
  return stays;
}

bool writes_afresh(const Holding::Use& use) { return use.output && use.before == use.after; }

When when_loaded(const Stay& stay) {
  // That is a gradient, which the first micro-batch does not add to.
  if (stay.is_first && writes_afresh(stay.uses.front())) return When::Accumulating;
  return std::ranges::all_of(stay.uses, &Holding::Use::updates) ? When::Updating : When::Always;
}

/// None if the tier's copy is still right, or if nothing will read it.
std::optional<When> when_stored(const Holding& holding, const Stay& stay) {
  if (holding.buffer && stay.is_last) return std::nullopt;
  if (holding.is_per_micro_batch() && stay.is_first) return When::Always;
  std::optional<When> when;
  for (const Holding::Use& use : stay.uses)
    if (use.output && when != When::Always) when = use.updates ? When::Updating : When::Always;
  if (!when || !stay.is_last || holding.kind != TensorKind::Gradient) return when;
  return when == When::Updating ? When::UpdatingAndCarrying : When::Carrying;
}

/// How many micro-batches a sweep may have. `offloading` has the slots of just one so far.
Index sweep_for(const Offloading& offloading, const OffloadRequest& request) {
  // Past either bound, a longer sweep saves little. The first also bounds the engine's list of
  // them.
  constexpr Index longest = 256;
  const Bytes shared = offloading.bytes - offloading.micro_batch_bytes;
  Bytes room = checked_multiply(4, shared);
  if (request.free_bytes)  // half is left for snapshots
    room = std::min(room, (*request.free_bytes - (shared - offloading.source_bytes)) / 2);
  return std::clamp<Index>(room / std::max<Bytes>(offloading.micro_batch_bytes, 1), 1,
                           std::min(request.passes, longest));
}

/// Moves holdings to the tier, one slot after another.
class Mover {
 public:
  Mover(const Holdings& holdings, const Boundaries& boundaries)
      : holdings_(holdings), boundaries_(boundaries), lifetimes_(holdings.plain) {}

  Offloading& offloading() { return lifetimes_.offloading; }

  /// Returns its slot, unless it needs none.
  std::optional<Bytes> move(const Holding& holding, const Residency& residency) {
    const std::vector<Stay> stays = stays_of(holding, residency);
    const bool never_leaves =
        stays.empty() ? holding.uses.empty() : stays[0].is_first && stays[0].is_last;
    if (residency.always || (holding.buffer && never_leaves)) return std::nullopt;
    const Bytes slot = std::exchange(offloading().bytes, offloading().bytes + holding.size);
    if (holding.buffer) lifetimes_.buffers[*holding.buffer].size = 0;  // unless a stay takes it
    for (const Stay& stay : stays) add_stay(holding, stay, slot);
    for (std::size_t use = 0; use < holding.uses.size(); ++use)
      if (!residency.uses[use].is_whole) add_stream(holding.uses[use], slot);
    return slot;
  }

  Lifetimes take() {
    for (auto& [step, tiled] : tiled_) offloading().tiled_steps.push_back(std::move(tiled));
    return std::move(lifetimes_);
  }

 private:
  void add_stay(const Holding& holding, const Stay& stay, Bytes slot) {
    const Index first = stay.uses.front().step;
    const Index end = stay.uses.back().step + 1;
    Buffer space = stay.for_the_sweep ? boundaries_.around(first) : Buffer{0, first, end};
    space.size = holding.size;
    const bool born = holding.buffer && stay.is_first;
    if (born) space.lower = holdings_.plain.buffers[*holding.buffer].lower;
    if (holding.buffer && stay.is_last)
      space.upper = holdings_.plain.buffers[*holding.buffer].upper;

    const std::size_t buffer = born ? *holding.buffer : add_buffer(holding.kind);
    lifetimes_.buffers[buffer] = space;
    const auto transfer = [&](Kind kind, When when, TensorId tensor, Index start, Index wait) {
      offloading().transfers.push_back(
          {kind, when, tensor, 0, slot, start, wait, stay.for_the_sweep});
      lifetimes_.transferred.push_back(buffer);
    };
    if (!born)
      transfer(Kind::Load, when_loaded(stay), stay.uses.front().before, space.lower, first);
    for (const Holding::Use& use : stay.uses)
      if (use.output) lifetimes_.steps[use.step].outputs[*use.output] = buffer;
    if (const auto when = when_stored(holding, stay))
      transfer(Kind::Store, *when, stay.uses.back().after, end, space.upper);
  }

  /// Its window lengthens the step's scratch.
  void add_stream(const Holding::Use& use, Bytes slot) {
    const Problem::Op& op = holdings_.problem.ops[holdings_.schedule[use.step]];
    Lifetimes::Step& step = lifetimes_.steps[use.step];
    if (!step.scratch) step.scratch = add_buffer(TensorKind::Scratch, use.step);
    if (use.output) step.outputs[*use.output] = step.scratch;
    Bytes& scratch = lifetimes_.buffers[*step.scratch].size;

    TiledStep& tiled = tiled_.try_emplace(use.step, use.step).first->second;
    const Problem::Cut& cut = *op.cut_of(use.after);
    if (cut.axis == TileAxis::Weights && tiled.units.weights == 0) {
      scratch += op.tile_scratch;
      for (Stream& earlier : tiled.streams) earlier.window += op.tile_scratch;
    }
    tiled.units[cut.axis] = tile_units(holdings_.problem, op, holdings_.tiling)[cut.axis];
    tiled.streams.push_back({writes_afresh(use) ? std::nullopt : std::optional(use.before),
                             use.output ? std::optional(use.after) : std::nullopt, slot, scratch});
    scratch += 2 * tiled.units[cut.axis] * cut.unit_bytes;
  }

  std::size_t add_buffer(TensorKind kind, Index step = 0) {
    lifetimes_.buffers.push_back({0, step, step + 1});
    lifetimes_.kinds.push_back(kind);
    return lifetimes_.buffers.size() - 1;
  }

  const Holdings& holdings_;
  const Boundaries& boundaries_;
  Lifetimes lifetimes_;
  std::map<Index, TiledStep> tiled_;
};

}  // namespace

Lifetimes with_transfers(const Holdings& holdings, const Boundaries& boundaries,
                         const std::vector<Residency>& residency, const OffloadRequest& request) {
  const Problem& problem = holdings.problem;
  Mover mover(holdings, boundaries);
  Offloading& offloading = mover.offloading();
  const auto move = [&](std::size_t index) {
    return mover.move(holdings.all[index], residency[index]);
  };

  // Persistent tensors get the first slots, so that programs agree on them.
  const std::size_t buffers = holdings.plain.buffers.size();
  const std::vector<TensorId> persistent = persistent_order(problem);
  offloading.slots = Table<TensorId, std::optional<Bytes>>(problem.tensors.size());
  const auto move_persistent = [&](bool has_source) {
    for (std::size_t index = 0; index < persistent.size(); ++index)
      if (problem.tensors[persistent[index]].has_source == has_source)
        offloading.slots[persistent[index]] = move(buffers + index);
  };
  move_persistent(/*has_source=*/true);
  offloading.source_bytes = offloading.bytes;
  move_persistent(/*has_source=*/false);
  for (const TensorId id : problem.tensors.ids())
    if (const auto earlier = problem.tensors[id].replaces)
      offloading.slots[id] = offloading.slots[*earlier];

  const Bytes shared = offloading.bytes;
  for (std::size_t index = 0; index < buffers; ++index) move(index);
  if (boundaries.is_layer_major()) {
    offloading.segment_starts.assign(boundaries.steps.begin() + 1, boundaries.steps.end() - 1);
    offloading.micro_batch_bytes = offloading.bytes - shared;
    offloading.sweep = sweep_for(offloading, request);
    offloading.bytes = shared + offloading.sweep * offloading.micro_batch_bytes;
  }
  return mover.take();
}

}  // namespace snug
