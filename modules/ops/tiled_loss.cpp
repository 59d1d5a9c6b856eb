// The forward pass sums the gradient of x along with the softmax. So the backward pass needs a tile
// only for that tile's own gradient, which can wait until the embedding's is due.
module;
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

using kernels::Softmax;

/// Every op on a tile has x, the targets and the tile as its first inputs.
kernels::Logits logits_of(const Call& call, kernels::TableTile tile) {
  return {rows_of(call.inputs[0]), call.in(0), call.inputs[1].as<std::int32_t>(), tile, call.in(2)};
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

std::function<Demand(Index)> demand_of(const Cpu& cpu, Index length, kernels::TableTile tile,
                                       Index products) {
  return [=](Index samples) {
    const Index rows = samples * length;
    return Demand{static_cast<double>(rows) * static_cast<double>(tile.rows) *
                      static_cast<double>(2 * products * tile.width + 30),
                  kernels::tile_scratch(cpu, rows, tile),
                  kernels::tile_thread_scratch(cpu, rows, tile)};
  };
}

/// `inputs` ends with what the tiles so far came to.
Op tile_op(const Cpu& cpu, std::vector<TensorId> inputs, Index length, kernels::TableTile tile,
           bool trains) {
  Op op{.type = "tile_logits",
        .inputs = std::move(inputs),
        .outputs = {{TensorType{Shape{length, sizeof(Softmax) / sizeof(float)}}}},
        .demand = demand_of(cpu, length, tile, trains ? 2 : 1),
        .kernel = [=](const Call& call) {
          kernels::add_tile(call.cpu, logits_of(call, tile),
                            running<const Softmax, const float>(call.inputs.subspan(3)),
                            running<Softmax, float>(call.outputs), scratch_of(call));
        }};
  for (std::uint32_t input = 3; input < op.inputs.size(); ++input)
    op.in_place.push_back({input - 3, input});
  if (!trains) return op;

  op.outputs.push_back({TensorType{Shape{length, 2, tile.width}}});
  // What is passed back as the gradient of a running softmax is the whole one, which determines it.
  op.gradient = [=, follows = op.inputs.size() > 3](Backward& back) {
    back.emit_late(2, {.type = "tile_gradient",
                       .inputs = {back.input(0), back.input(1), back.input(2), back.upstream()},
                       .demand = demand_of(cpu, length, tile, 2),
                       .kernel = [=](const Call& call) {
                         require_finite_losses(call.inputs[1], call.inputs[3]);
                         kernels::tile_gradient(call.cpu, logits_of(call, tile),
                                                call.inputs[3].as<Softmax>(), sum_into(call),
                                                scratch_of(call));
                       }});
    if (follows) back.pass(3, back.upstream());
  };
  return op;
}

Op input_gradient(TensorId targets, std::span<const TensorId> whole, const Shape& shape) {
  return {.type = "cross_entropy_gradient",
          .inputs = {targets, whole[0], whole[1]},
          .demand = per_sample(4 * shape.elements()),
          .kernel = [width = shape[-1]](const Call& call) {
            require_finite_losses(call.inputs[0], call.inputs[1]);
            kernels::tiled_input_gradient(
                call.cpu, call.inputs[0].elements(), width, call.inputs[0].as<std::int32_t>(),
                running<const Softmax, const float>(call.inputs.subspan(1)), call.out());
          }};
}

}  // namespace

TensorId projected_cross_entropy(Graph& graph, TensorId x, Tiles table, TensorId targets,
                                 bool trains) {
  // One tile's logits might as well be kept, which saves computing them again.
  if (table.size() == 1) return cross_entropy(graph, projection(graph, x, table), targets);
  const Shape shape = graph.type(x).shape;
  require_shape(graph, "cross_entropy", targets, {shape[0]});

  std::vector<TensorId> whole;
  for_each_tile(graph, table, [&](TensorId id, kernels::TableTile tile) {
    require_shape(graph, "cross_entropy", id, {tile.rows, shape[1]});
    whole.insert(whole.begin(), {x, targets, id});
    whole = graph.apply(tile_op(graph.cpu(), whole, shape[0], tile, trains));
  });

  Op op{.type = "cross_entropy",
        .inputs = {targets, whole[0], x},
        .outputs = {{TensorType{Shape{shape[0], sizeof(kernels::Score) / sizeof(float)}}}},
        .demand = per_sample(30 * shape[0]),
        .kernel = [](const Call& call) {
          kernels::tiled_scores(call.inputs[0].elements(), call.inputs[0].as<std::int32_t>(),
                                call.inputs[1].as<Softmax>(), call.outputs[0].as<kernels::Score>());
        }};
  if (trains)
    op.gradient = [=](Backward& back) {
      back.pass(1, whole[0]);
      back.emit({2}, input_gradient(targets, whole, shape));
    };
  const TensorId scores = graph.apply(std::move(op))[0];
  graph.tensor(scores).result = true;
  return scores;
}

}  // namespace snug::ops
