module;
#include <algorithm>
#include <any>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

struct TokenGradient {
  TableTile tile;
  Index padding;

  static OpTraits traits() { return {.name = "token_gradient", .can_add = true}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 1)}; }
  void run(const Call& call) const {
    const TensorView& dy = call.inputs[0];
    const auto* tokens = call.inputs[1].as<std::int32_t>();
    const Index count = rows_of(dy);
    if (!call.adds(0)) kernels::clear(call.cpu, call.out(), tile.rows * tile.width);
    // Each row of the table belongs to one thread, which adds to it in the order of the tokens.
    const int parts = kernels::parts_for(call.cpu, count, tile.width);
    split(call.cpu, parts, kernels::float_grain, [&](Part part) {
      for (Index i = 0; i < count; ++i) {
        const Index row = tokens[i];
        if (!tile.holds(row) || row == padding || row % parts != part.index) continue;
        float* sum = call.out() + (row - tile.first) * tile.width;
        routines(call.cpu).add(sum, dy.floats() + i * tile.width, sum, tile.width);
      }
    });
  }
  static Kernels kernels() { return {kernel<TokenGradient>({f32, i32, f32})}; }
};

/// Fills in the tokens that one tile holds. Its inputs are the tokens, the tile, and perhaps what
/// other tiles have filled in.
struct Embedding {
  TableTile tile;
  Index padding;

  static OpTraits traits() { return {.name = "embedding", .in_place = {{0, 2}}}; }
  static Demand demand(const Operands& of) { return {flops_for(of.outputs[0], 1)}; }
  void run(const Call& call) const {
    const auto* tokens = call.inputs[0].as<std::int32_t>();
    split(call.cpu, call.inputs[0].elements(), tile.width, [&](Part part) {
      for (Index i = part.begin; i < part.end; ++i) {
        const std::span y(call.out() + i * tile.width, tile.width);
        if (tile.holds(tokens[i]))
          decode(call.inputs[1], (tokens[i] - tile.first) * tile.width, y);
        else if (call.inputs.size() == 2)
          std::ranges::fill(y, 0.0F);
        else if (call.in(2) != call.out())
          std::copy_n(call.in(2) + i * tile.width, tile.width, y.begin());
      }
    });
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
  for_each_tile(graph, table, [&](TensorId id, TableTile tile) {
    so_far.insert(so_far.begin(), {tokens, id});
    so_far = {graph.compute(Embedding{tile, padding.value_or(-1)}, so_far, {length, tile.width})};
  });
  return so_far.at(0);
}

TensorId projection(Graph& graph, TensorId x, Tiles table, std::optional<float> soft_cap) {
  std::vector<TensorId> parts;
  for_each_tile(graph, table, [&](TensorId id, TableTile) {
    parts.push_back(linear(graph, x, id, std::nullopt));
  });
  std::ranges::reverse(parts);
  x = parts.size() == 1 ? parts[0] : concat(graph, parts, graph.type(x).shape.rank() - 1);
  if (!soft_cap) return x;
  x = activation(graph, scale(graph, x, 1 / *soft_cap), kernels::Activation::Tanh);
  return scale(graph, x, *soft_cap);
}

}  // namespace snug::ops
