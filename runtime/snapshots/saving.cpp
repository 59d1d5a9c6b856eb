// The tensors of a file to write, gathered from tiles and from the slices of ranks.
module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.snapshots;

import snug.models;
import snug.streams;

namespace snug {
namespace {

/// In pieces of `staging_bytes` and a rest, whatever the plan.
void put_own_values(const Graph& graph, const Executor& executor, TensorId id,
                    const data::ByteSink& put) {
  const Graph::Tensor& tensor = graph.tensors()[id];
  read_original(
      graph, executor, id, in_even_pieces([&](Index first, const TensorView& piece) {
        const TensorView values = own_part(tensor, first, piece);
        if (!all_finite(values))
          throw Error(
              '"' + tensor.name +
              "\" is not finite after the last update, so nothing more was saved; try a lower "
              "optimizer.lr");
        put(std::span(values.data, values.bytes()));
      }));
}

/// Rank 0 asks for a slice by its tensor's id, and ends with this.
constexpr auto no_more = static_cast<TensorId>(UINT32_MAX);

void ask(Ranks& ranks, int rank, TensorId id) {
  ranks.send(std::as_bytes(std::span(&id, 1)), rank);
}

void put_other_slices(Ranks& ranks, const Graph& graph, TensorId id, const data::ByteSink& put) {
  const Shard& shard = *graph.tensors()[id].shard;
  for (RankInfo other{1, shard.rank_info.ranks}; other.rank < other.ranks; ++other.rank) {
    ask(ranks, other.rank, id);
    for (Bytes left = bytes_of(graph.type(id).dtype, shard.slice_of(other).count); left > 0;
         left -= staging_bytes)
      ranks.receive(std::min(left, staging_bytes), other.rank, put);
  }
}

void serve_slices(Ranks& ranks, const Graph& graph, const Executor& executor) {
  for (TensorId id{};;) {
    ranks.receive(sizeof id, 0, [&](auto bytes) { std::memcpy(&id, bytes.data(), sizeof id); });
    if (id == no_more) return;
    put_own_values(graph, executor, id, [&](auto bytes) { ranks.send(bytes, 0); });
  }
}

}  // namespace

bool belongs(const Graph::Tensor& tensor, Contents contents) {
  return tensor.stored || contents == Contents::WeightsAndOptimizer;
}

TensorView own_part(const Graph::Tensor& tensor, Index first, const TensorView& values) {
  return values.part(0, Slice{0, tensor.slice().count}.within({first, values.elements()}).count);
}

std::vector<data::NamedTensor> tensors_to_save(const Graph& graph, const Executor& executor,
                                               Contents contents, Ranks* ranks) {
  std::vector<data::NamedTensor> tensors;
  for (WholeTensor& whole : graph.whole_tensors()) {
    const Graph::Tensor& tensor = graph.tensors()[whole.tiles[0]];
    if (!belongs(tensor, contents)) continue;
    const auto write = [&graph, &executor, ranks,
                        tiles = std::move(whole.tiles)](const data::ByteSink& put) {
      for (const TensorId tile : tiles) {
        put_own_values(graph, executor, tile, put);
        if (graph.tensors()[tile].shard) put_other_slices(*ranks, graph, tile, put);
      }
    };
    tensors.push_back({tensor.name, whole.shape, tensor.saved_dtype(), write});
  }
  return tensors;
}

void save_on_first_rank(Ranks& ranks, const Graph& graph, const Executor& executor,
                        const std::function<void()>& save) {
  const auto is_shard = [&](TensorId id) { return graph.tensors()[id].shard != nullptr; };
  if (std::ranges::none_of(graph.persistent_tensors(), is_shard)) {
    if (ranks.leads()) save();
    return;
  }
  ranks.gather();
  ranks.in_lockstep([&] {
    if (!ranks.leads()) {
      serve_slices(ranks, graph, executor);
      return;
    }
    save();
    for (int rank = 1; rank < ranks.rank_info().ranks; ++rank) ask(ranks, rank, no_more);
  });
}

Bytes saving_bytes(const Graph& graph, const data::Metadata& metadata) {
  // An entry is listed, sorted and written as text, in containers that grow by doubling.
  constexpr Bytes per_entry = 896;
  constexpr Bytes per_letter = 6;
  Bytes bytes = per_entry * std::ssize(graph.persistent_tensors());
  for (const auto& [key, value] : metadata) bytes += per_entry + per_letter * std::ssize(value);
  Bytes adapter = 0;  // merging holds an adapter's two factors, and one of them transposed
  for (const TensorId id : graph.persistent_tensors())
    if (nn::is_adapter(graph.tensors()[id].name))
      adapter = std::max(adapter, graph.type(id).bytes_for(1));
  return bytes + 3 * adapter + quantizing_bytes(graph);
}

}  // namespace snug
