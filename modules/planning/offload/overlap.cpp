module;
#include <algorithm>
#include <cstddef>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

module snug.offload;

import :holdings;

namespace snug {
namespace {

using Kind = Transfer::Kind;

/// Before one step, stores go first: a load may be bound for the space that one of them leaves.
void sort_transfers(Lifetimes& lifetimes) {
  std::vector<std::pair<Transfer, std::size_t>> all;
  all.reserve(lifetimes.transferred.size());
  for (std::size_t index = 0; index < lifetimes.transferred.size(); ++index)
    all.emplace_back(lifetimes.offloading.transfers[index], lifetimes.transferred[index]);
  std::ranges::stable_sort(all, {}, [](const auto& entry) {
    return std::tuple(entry.first.start, entry.first.kind, entry.first.wait);
  });
  for (std::size_t index = 0; index < all.size(); ++index) {
    lifetimes.offloading.transfers[index] = all[index].first;
    lifetimes.transferred[index] = all[index].second;
  }
}

/// Gives one step's free space to a transfer, unless `most` bytes are under way at that step.
struct TransferSpace {
  std::vector<Bytes>& free;
  Bytes most;
  std::vector<Bytes> under_way = std::vector<Bytes>(free.size());

  bool take(Index step, Bytes size) {
    if (free[step] < size || under_way[step] >= most) return false;
    free[step] -= size;
    under_way[step] += size;
    return true;
  }
};

/// No store is awaited after one that starts later, since it ends before that one anyway.
void await_stores_later(Lifetimes& lifetimes, const Boundaries& boundaries, TransferSpace space) {
  std::map<Bytes, Index> loaded_at;  // by slot: when it is next needed
  Index latest = std::ssize(lifetimes.steps);
  for (std::size_t index = lifetimes.transferred.size(); index-- > 0;) {
    Transfer& transfer = lifetimes.offloading.transfers[index];
    Buffer& buffer = lifetimes.buffers[lifetimes.transferred[index]];
    if (transfer.kind == Kind::Load) {
      loaded_at[transfer.slot] = transfer.start;
      continue;
    }
    if (transfer.once_a_sweep) continue;
    latest = std::min(latest, boundaries.around(transfer.start - 1).upper);
    if (loaded_at.contains(transfer.slot))  // half of that time is left for the load
      latest = std::min(latest, std::midpoint(transfer.start, loaded_at[transfer.slot]));
    while (buffer.upper < latest && space.take(buffer.upper, buffer.size)) ++buffer.upper;
    latest = transfer.wait = buffer.upper;
  }
}

/// No load starts before one that is needed sooner, which it would hold up.
void start_loads_earlier(Lifetimes& lifetimes, const Boundaries& boundaries, TransferSpace space) {
  std::map<Bytes, Index> left_at;  // by slot: when its last stay in the arena, or its stream, ended
  auto tiled = lifetimes.offloading.tiled_steps.begin();
  Index earliest = 0;
  for (std::size_t index = 0; index < lifetimes.transferred.size(); ++index) {
    Transfer& transfer = lifetimes.offloading.transfers[index];
    Buffer& buffer = lifetimes.buffers[lifetimes.transferred[index]];
    for (; tiled != lifetimes.offloading.tiled_steps.end() && tiled->step < transfer.start; ++tiled)
      for (const Stream& stream : tiled->streams)
        left_at[stream.slot] = std::max(left_at[stream.slot], tiled->step + 1);
    if (transfer.kind == Kind::Load && !transfer.once_a_sweep) {
      earliest =
          std::max({earliest, left_at[transfer.slot], boundaries.around(transfer.start).lower});
      while (buffer.lower > earliest && space.take(buffer.lower - 1, buffer.size)) --buffer.lower;
      earliest = transfer.start = buffer.lower;
    }
    left_at[transfer.slot] = buffer.upper;
  }
}

}  // namespace

void overlap(Lifetimes& lifetimes, const Boundaries& boundaries, Bytes room, Bytes window) {
  sort_transfers(lifetimes);
  std::vector<Bytes> free = live_bytes(lifetimes.buffers, lifetimes.steps.size());
  for (Bytes& bytes : free) bytes = room - bytes;
  await_stores_later(lifetimes, boundaries, {free, window / 2});
  start_loads_earlier(lifetimes, boundaries, {free, window});
  sort_transfers(lifetimes);
}

}  // namespace snug
