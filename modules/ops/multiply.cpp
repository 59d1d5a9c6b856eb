module;
#include <functional>
#include <string>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {

TensorId multiply(Graph& graph, TensorId a, TensorId b) {
  require_shape(graph, "multiply", b, graph.type(a).shape);
  const Index size = graph.type(a).shape.elements();
  const Pointwise function = kernels::multiplication(graph.cpu());
  const auto product = [=](const char* type, TensorId left, TensorId right) {
    return pointwise(type, function, {left, right}, size);
  };
  Op op = product("multiply", a, b);
  op.outputs = {{graph.type(a)}};
  op.gradient = [=](Backward& back) {
    back.emit({0}, product("multiply_gradient", b, back.upstream()));
    back.emit({1}, product("multiply_gradient", a, back.upstream()));
  };
  return graph.apply(std::move(op))[0];
}

TensorId scale(Graph& graph, TensorId x, float factor) {
  if (factor == 1) return x;
  const Index size = graph.type(x).shape.elements();
  const auto scaling = [=](const char* type, TensorId input) {
    return Op{.type = type,
              .inputs = {input},
              .in_place = {{0, 0}},
              .demand = per_sample(size),
              .kernel = [=](const Call& call) {
                kernels::scale(call.cpu, call.in(0), factor, call.out(),
                               call.outputs[0].elements());
              }};
  };
  Op op = scaling("scale", x);
  op.outputs = {{graph.type(x)}};
  op.gradient = [=](Backward& back) { back.emit({0}, scaling("scale_gradient", back.upstream())); };
  return graph.apply(std::move(op))[0];
}

}  // namespace snug::ops
