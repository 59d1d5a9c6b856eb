module;
#include <functional>
#include <string>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

kernels::Sequences sequences_of(const Call& call, Samples samples) {
  const TensorView& x = call.inputs[0];
  if (samples == Samples::Sequences) return {rows_of(x), x.shape[-1], x.shape[-2]};
  return {rows_of(x), x.shape[-1], rows_of(x), call.context.first_sample};
}

}  // namespace

TensorId add_positions(Graph& graph, TensorId x, TensorId table, Samples samples) {
  const Shape shape = graph.type(x).shape;
  const kernels::TableTile rows{0, graph.type(table).shape[0], shape[1]};
  require_shape(graph, "add_positions", table, {rows.rows, rows.width});

  const auto kernel = [=](const Call& call) {
    kernels::add_positions(call.cpu, sequences_of(call, samples), call.in(0), call.in(1),
                           call.out());
  };
  const auto gradient = [=](Backward& back) {
    back.emit({1}, {.type = "position_gradient",
                    .inputs = {back.upstream()},
                    .can_add = true,
                    .demand = per_sample(shape.elements()),
                    .kernel = [=](const Call& call) {
                      kernels::embedding_gradient(call.cpu, nullptr, rows_of(call.inputs[0]),
                                                  shape[0], rows, -1, call.in(0), sum_into(call));
                    }});
    back.pass(0, back.upstream());
  };
  return graph.apply({.type = "add_positions",
                      .inputs = {x, table},
                      .outputs = {{{shape}}},
                      .in_place = {{0, 0}},
                      .demand = per_sample(shape.elements()),
                      .kernel = kernel,
                      .gradient = gradient})[0];
}

TensorId rotate(Graph& graph, TensorId x, Index heads, const std::vector<float>& frequencies,
                Samples samples) {
  const Shape shape = graph.type(x).shape;
  const auto rotation = [=](TensorId input, bool backwards) {
    return Op{.type = backwards ? "rotate_gradient" : "rotate",
              .inputs = {input},
              .in_place = {{0, 0}},
              .demand = per_sample(shape[0] * std::ssize(frequencies) * (800 + 80 * heads)),
              .kernel = [=](const Call& call) {
                kernels::rotate(call.cpu, sequences_of(call, samples), heads, frequencies,
                                backwards, call.in(0), call.out());
              }};
  };
  Op op = rotation(x, false);
  op.outputs = {{{shape}}};
  op.gradient = [=](Backward& back) { back.emit({0}, rotation(back.upstream(), true)); };
  return graph.apply(std::move(op))[0];
}

}  // namespace snug::ops
