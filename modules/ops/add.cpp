module;
#include <functional>
#include <string>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {

TensorId add(Graph& graph, TensorId a, TensorId b) {
  require_shape(graph, "add", b, graph.type(a).shape);
  Op op = pointwise("add", kernels::addition(graph.cpu()), {a, b}, graph.type(a).shape.elements());
  op.outputs = {{graph.type(a)}};
  op.gradient = [](Backward& back) {
    back.pass(0, back.upstream());
    back.pass(1, back.upstream());
  };
  return graph.apply(std::move(op))[0];
}

Op accumulation(TensorId term) {
  return {.type = "accumulate", .inputs = {term}, .can_add = true, .kernel = [](const Call& call) {
            kernels::accumulate(call.cpu, call.in(0), sum_into(call), call.outputs[0].elements());
          }};
}

}  // namespace snug::ops
