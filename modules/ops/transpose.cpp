module;
#include <functional>
#include <string>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

Op transposition(const char* type, TensorId x, Index rows, Index columns) {
  Op op{.type = type, .inputs = {x}, .kernel = [=](const Call& call) {
          kernels::transpose(call.cpu, call.in(0), call.out(), call.context.samples, rows, columns);
        }};
  if (rows == 1 || columns == 1) op.in_place = {{0, 0}};
  return op;
}

}  // namespace

TensorId transpose(Graph& graph, TensorId x, Index rows, const Shape& shape) {
  const Shape from = graph.type(x).shape;
  if (from.elements() != shape.elements() || from.elements() % rows != 0)
    throw InputError("transpose cannot turn " + to_string(from) + " into " + to_string(shape));
  const Index columns = from.elements() / rows;
  Op op = transposition("transpose", x, rows, columns);
  op.outputs = {{{shape}}};
  op.gradient = [=](Backward& back) {
    // NOLINTNEXTLINE(readability-suspicious-call-argument): the way back swaps the two.
    back.emit({0}, transposition("transpose_gradient", back.upstream(), columns, rows));
  };
  return graph.apply(std::move(op))[0];
}

}  // namespace snug::ops
