module;
#include <algorithm>
#include <any>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

struct TokenGradient {
  kernels::TableTile tile;
  Index padding;

  static OpTraits traits() { return {.name = "token_gradient", .can_add = true}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 1)}; }
  void run(const Call& call) const {
    const TensorView& dy = call.inputs[0];
    kernels::embedding_gradient(call.cpu, call.inputs[1].as<std::int32_t>(), rows_of(dy),
                                dy.shape[-2], tile, padding, dy.floats(), sum_into(call));
  }
  static Kernels kernels() { return {kernel<TokenGradient>({f32, i32, f32})}; }
};

/// Fills in the tokens that one tile holds. Its inputs are the tokens, the tile, and perhaps what
/// other tiles have filled in.
struct Embedding {
  kernels::TableTile tile;
  Index padding;

  static OpTraits traits() { return {.name = "embedding", .in_place = {{0, 2}}}; }
  static Demand demand(const Operands& of) { return {flops_for(of.outputs[0], 1)}; }
  void run(const Call& call) const {
    kernels::embed(call.cpu, call.inputs[0].as<std::int32_t>(), call.inputs[0].elements(), tile,
                   call.inputs[1], call.inputs.size() > 2 ? call.in(2) : nullptr, call.out());
  }
  static Kernels kernels() { return {kernel<Embedding>({i32, floats, f32})}; }
  void gradient(Backward& back) const {
    back.emit({1}, TokenGradient{tile, padding}, {back.upstream(), back.input(0)});
    back.pass(2, back.upstream());
  }
};

}  // namespace

TensorId embedding(Graph& graph, TensorId tokens, Tiles table, std::optional<Index> padding) {
  const Index length = graph.type(tokens).shape.elements();
  std::vector<TensorId> so_far;
  for_each_tile(graph, table, [&](TensorId id, kernels::TableTile tile) {
    so_far.insert(so_far.begin(), {tokens, id});
    so_far = {graph.compute(Embedding{tile, padding.value_or(-1)}, so_far, {length, tile.width})};
  });
  return so_far.at(0);
}

TensorId projection(Graph& graph, TensorId x, Tiles table) {
  std::vector<TensorId> parts;
  for_each_tile(graph, table, [&](TensorId id, kernels::TableTile) {
    parts.push_back(linear(graph, x, id, std::nullopt));
  });
  std::ranges::reverse(parts);
  return parts.size() == 1 ? parts[0] : concat(graph, parts, graph.type(x).shape.rank() - 1);
}

}  // namespace snug::ops
