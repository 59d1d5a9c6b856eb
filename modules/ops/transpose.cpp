module;
#include <any>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

struct Transpose {
  Index rows;
  Index columns;
  bool backward = false;

  OpTraits traits() const {
    OpTraits traits{named("transpose", backward)};
    if (rows == 1 || columns == 1) traits.in_place = {{0, 0}};
    return traits;
  }
  void run(const Call& call) const {
    kernels::transpose(call.cpu, call.in(0), call.out(), call.context.samples, rows, columns);
  }
  void gradient(Backward& back) const {
    back.emit({0}, Transpose{columns, rows, true}, {back.upstream()});
  }
};

}  // namespace

TensorId transpose(Graph& graph, TensorId x, Index rows, const Shape& shape) {
  const Shape from = graph.type(x).shape;
  if (from.elements() != shape.elements() || from.elements() % rows != 0)
    throw InputError("transpose cannot turn " + to_string(from) + " into " + to_string(shape));
  return graph.compute(Transpose{rows, from.elements() / rows}, {x}, shape);
}

}  // namespace snug::ops
