// The forward pass sums the gradient of x along with the softmax. So the backward pass needs a tile
// only for that tile's own gradient, which can wait until the embedding's is due.
module;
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

using kernels::Softmax;

/// Every op on a tile has x, the targets and the tile as its first inputs.
kernels::Logits logits_of(const Call& call, kernels::TableTile tile) {
  return {rows_of(call.inputs[0]), call.in(0), call.inputs[1].as<std::int32_t>(), tile,
          call.inputs[2]};
}

template <class Totals, class Float>
kernels::Running<Totals, Float> running(std::span<const TensorView> views) {
  return {views.empty() ? nullptr : views[0].as<Softmax>(),
          views.size() < 2 ? nullptr : views[1].floats()};
}

/// A loss is finite if its parts are, since the sum is at least 1.
void require_finite_losses(const TensorView& targets, const TensorView& softmax) {
  for (Index row = 0; row < targets.elements(); ++row) {
    const auto [most, sum, chosen] = softmax.as<Softmax>()[row];
    if (targets.as<std::int32_t>()[row] != ignored_target) require_finite(sum + (most - chosen));
  }
}

Demand tile_demand(const Operands& of, kernels::TableTile tile, Index products) {
  const Index rows = rows_of(of.inputs[0]);
  return {static_cast<double>(rows) * static_cast<double>(tile.rows) *
              static_cast<double>(2 * products * tile.width + 30),
          kernels::tile_scratch(of.cpu, rows, tile),
          kernels::tile_thread_scratch(of.cpu, rows, tile, of.inputs[2].dtype)};
}

struct TileGradient {
  kernels::TableTile tile;

  static OpTraits traits() { return {"tile_gradient"}; }
  Demand demand(const Operands& of) const { return tile_demand(of, tile, 2); }
  void run(const Call& call) const {
    require_finite_losses(call.inputs[1], call.inputs[3]);
    kernels::tile_gradient(call.cpu, logits_of(call, tile), call.inputs[3].as<Softmax>(),
                           sum_into(call), scratch_of(call));
  }
  static Kernels kernels() { return {kernel<TileGradient>({f32, i32, f32})}; }
};

/// Its last inputs are what the tiles so far came to: a softmax, and for training its vectors.
struct TileLogits {
  kernels::TableTile tile;

  static OpTraits traits() { return {.name = "tile_logits", .in_place = {{0, 3}, {1, 4}}}; }
  Demand demand(const Operands& of) const { return tile_demand(of, tile, std::ssize(of.outputs)); }
  void run(const Call& call) const {
    kernels::add_tile(call.cpu, logits_of(call, tile),
                      running<const Softmax, const float>(call.inputs.subspan(3)),
                      running<Softmax, float>(call.outputs), scratch_of(call));
  }
  static Kernels kernels() { return {kernel<TileLogits>({f32, i32, floats, f32})}; }
  // What is passed back as the gradient of a running softmax is the whole one, which determines it.
  void gradient(Backward& back) const {
    back.emit_late(2, TileGradient{tile},
                   {back.input(0), back.input(1), back.input(2), back.upstream()});
    back.pass(3, back.upstream());
  }
};

/// Its inputs are the targets, the whole softmax and its vectors.
struct InputGradient {
  static OpTraits traits() { return {"cross_entropy_gradient"}; }
  static Demand demand(const Operands& of) { return {flops_for(of.outputs[0], 4)}; }
  static void run(const Call& call) {
    require_finite_losses(call.inputs[0], call.inputs[1]);
    kernels::tiled_input_gradient(call.cpu, call.inputs[0].elements(), call.outputs[0].shape[-1],
                                  call.inputs[0].as<std::int32_t>(),
                                  running<const Softmax, const float>(call.inputs.subspan(1)),
                                  call.out());
  }
  static Kernels kernels() { return {kernel<InputGradient>({i32, f32})}; }
};

/// Its inputs are the targets, the whole softmax, and x, so that x gets a gradient.
struct Scores {
  std::optional<TensorId> vectors;  ///< for the gradient alone, so no later pass need rename it

  static OpTraits traits() { return {"cross_entropy"}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 30)}; }
  static void run(const Call& call) {
    kernels::tiled_scores(call.inputs[0].elements(), call.inputs[0].as<std::int32_t>(),
                          call.inputs[1].as<Softmax>(), call.outputs[0].as<kernels::Score>());
  }
  static Kernels kernels() { return {kernel<Scores>({i32, f32})}; }
  void gradient(Backward& back) const {
    if (!vectors) back.refuse();
    back.pass(1, back.input(1));
    back.emit({2}, InputGradient{}, {back.input(0), back.input(1), *vectors});
  }
};

}  // namespace

TensorId projected_cross_entropy(Graph& graph, TensorId x, Tiles table, TensorId targets,
                                 bool trains) {
  // One tile's logits might as well be kept, which saves computing them again.
  if (table.size() == 1) return cross_entropy(graph, projection(graph, x, table), targets);
  const Shape shape = graph.type(x).shape;
  require_shape(graph, "cross_entropy", targets, {shape[0]});

  std::vector<Graph::Output> totals{{TensorType{Shape{shape[0], sizeof(Softmax) / sizeof(float)}}}};
  if (trains) totals.push_back({TensorType{Shape{shape[0], 2, shape[1]}}});
  std::vector<TensorId> whole;
  for_each_tile(graph, table, [&](TensorId id, kernels::TableTile tile) {
    require_shape(graph, "cross_entropy", id, {tile.rows, shape[1]});
    whole.insert(whole.begin(), {x, targets, id});
    whole = graph.apply(TileLogits{tile}, whole, totals);
  });
  const Scores scores{trains ? std::optional(whole[1]) : std::nullopt};
  return apply_loss(graph, scores, {targets, whole[0], x}, {shape[0]});
}

}  // namespace snug::ops
