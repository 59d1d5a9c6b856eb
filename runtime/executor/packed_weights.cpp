module;
#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

module snug.executor;

namespace snug {
namespace {

Bytes packed_bytes(const Graph& graph, OpId op) { return graph.demand(op, 1).packed_weight; }

/// Whether each op reads a weight that the update writes.
Table<OpId, bool> reads_trained(const Graph& graph) {
  Table<TensorId, bool> changes(graph.tensors().size());
  for (const TensorId id : graph.tensors().ids())
    if (const auto earlier = graph.tensors()[id].replaces) changes[*earlier] = true;
  Table<OpId, bool> reads(graph.nodes().size());
  for (const OpId op : reads.ids())
    reads[op] = std::ranges::any_of(graph.nodes()[op].inputs, [&](TensorId id) -> bool {
      return changes[id] && graph.tensors()[id].kind == TensorKind::Parameter;
    });
  return reads;
}

}  // namespace

PackedWeights::Choice PackedWeights::choose(const Graph& graph, bool splits, Bytes room) {
  if (!graph.cpu().multiplies_pairs()) return {};
  constexpr Bytes last_page = 64 * kib;
  Choice choice{.bytes = last_page + Bytes{sizeof(Slot) + sizeof(OpId)} *
                                         static_cast<Index>(graph.nodes().size())};
  const Table<OpId, bool> trained = reads_trained(graph);
  const auto add = [&](bool are_trained) {
    for (const OpId op : trained.ids()) {
      const Bytes bytes = trained[op] == are_trained ? packed_bytes(graph, op) : 0;
      if (bytes == 0 || choice.bytes + bytes > room) continue;
      choice.ops.push_back(op);
      choice.bytes += bytes;
    }
  };
  add(false);
  if (splits) add(true);
  return choice.ops.empty() ? Choice{} : choice;
}

PackedWeights::PackedWeights(const Graph& graph, std::span<const OpId> ops) {
  if (ops.empty()) return;
  Bytes bytes = 0;
  for (const OpId op : ops) bytes += packed_bytes(graph, op);
  std::byte* next = arena_.emplace(bytes).bytes().data();
  const Table<OpId, bool> trained = reads_trained(graph);
  slots_.resize(graph.nodes().size());
  for (const OpId op : ops)
    slots_[static_cast<std::size_t>(op)] = {std::exchange(next, next + packed_bytes(graph, op)),
                                            trained[op]};
}

void PackedWeights::lend(OpId op, Call& call) {
  if (slots_.empty()) return;
  Slot& slot = slots_[static_cast<std::size_t>(op)];
  call.packed_weight = slot.space;
  call.is_packed = std::exchange(slot.is_filled, true);
}

void PackedWeights::forget_trained() {
  for (Slot& slot : slots_) slot.is_filled &= !slot.is_trained;
}

void PackedWeights::forget_all() {
  for (Slot& slot : slots_) slot.is_filled = false;
}

}  // namespace snug
