module;
#include <algorithm>
#include <cstddef>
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
/// The uses of a holding during one spell in the arena.
using Stay = std::span<const Holding::Use>;

std::vector<Stay> stays_of(const Holding& holding, const Residency& residency) {
  std::vector<Stay> stays;
  const Stay uses = holding.uses;
  for (std::size_t first = 0, use = 0; use < uses.size(); ++use)
    if (use + 1 == uses.size() || !residency.until_next[use]) {
      stays.push_back(uses.subspan(first, use + 1 - first));
      first = use + 1;
    }
  return stays;
}

When when_loaded(Stay stay, bool is_first) {
  if (is_first && stay.front().output && stay.front().before == stay.front().after)
    return When::Accumulating;  // a gradient, which the first micro-batch writes afresh
  return std::ranges::all_of(stay, &Holding::Use::updates) ? When::Updating : When::Always;
}

/// None if the tier's copy is still right, or if nothing will read it.
std::optional<When> when_stored(const Holding& holding, Stay stay, bool is_first, bool is_last) {
  if (holding.buffer && is_last) return std::nullopt;
  if (holding.buffer && is_first && !stay.front().updates) return When::Always;
  std::optional<When> when;
  for (const Holding::Use& use : stay)
    if (use.output && when != When::Always) when = use.updates ? When::Updating : When::Always;
  if (!when || !is_last || holding.kind != TensorKind::Gradient) return when;
  return when == When::Updating ? When::UpdatingAndCarrying : When::Carrying;
}

void add_stays(const Holding& holding, const std::vector<Stay>& stays, Bytes slot,
               Lifetimes& lifetimes) {
  const std::optional<Buffer> life =
      holding.buffer ? std::optional(lifetimes.buffers[*holding.buffer]) : std::nullopt;
  for (const Stay& stay : stays) {
    const bool is_first = &stay == &stays.front();
    const bool is_last = &stay == &stays.back();
    const bool born = life && is_first;
    const Buffer space{holding.size, born ? life->lower : stay.front().step,
                       life && is_last ? life->upper : stay.back().step + 1};
    const std::size_t buffer = born ? *holding.buffer : lifetimes.buffers.size();
    const auto transfer = [&](Kind kind, When when, TensorId tensor, Index step) {
      lifetimes.offloading.transfers.push_back({kind, when, tensor, 0, slot, step, step});
      lifetimes.transferred.push_back(buffer);
    };
    if (born) {
      lifetimes.buffers[buffer] = space;
    } else {
      lifetimes.buffers.push_back(space);
      lifetimes.kinds.push_back(holding.kind);
      transfer(Kind::Load, when_loaded(stay, is_first), stay.front().before, space.lower);
    }
    for (const Holding::Use& use : stay)
      if (use.output) lifetimes.steps[use.step].outputs[*use.output] = buffer;
    if (const auto when = when_stored(holding, stay, is_first, is_last))
      transfer(Kind::Store, *when, stay.back().after, space.upper);
  }
}

}  // namespace

Lifetimes with_transfers(const Problem& problem, const std::vector<Holding>& holdings,
                         const std::vector<Residency>& residency, Lifetimes lifetimes) {
  Offloading& offloading = lifetimes.offloading;
  const auto move = [&](std::size_t index) {
    const Holding& holding = holdings[index];
    const std::vector<Stay> stays = stays_of(holding, residency[index]);
    if (residency[index].always || (holding.buffer && stays.size() <= 1))
      return std::optional<Bytes>();
    add_stays(holding, stays, offloading.bytes, lifetimes);
    return std::optional(std::exchange(offloading.bytes, offloading.bytes + holding.size));
  };

  // Persistent tensors get the first slots, so that programs agree on them.
  const std::size_t buffers = lifetimes.buffers.size();
  offloading.slots = Table<TensorId, std::optional<Bytes>>(problem.tensors.size());
  for (std::size_t index = buffers; const TensorId id : persistent_order(problem))
    offloading.slots[id] = move(index++);
  for (const TensorId id : problem.tensors.ids())
    if (const auto earlier = problem.tensors[id].replaces)
      offloading.slots[id] = offloading.slots[*earlier];
  for (std::size_t index = 0; index < buffers; ++index) move(index);
  return lifetimes;
}

}  // namespace snug
