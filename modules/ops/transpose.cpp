module;
#include <algorithm>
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
    const float* x = call.in(0);
    float* y = call.out();
    if (rows == 1 || columns == 1) {
      kernels::accumulate(call.cpu, x, {y, false}, call.inputs[0].elements());
      return;
    }
    constexpr Index block = 16;  // a cache line of floats
    const Index size = rows * columns;
    split(call.cpu, call.context.samples, size, [&](Part part) {
      for (Index at = part.begin * size; at < part.end * size; at += size)
        for (Index first = 0; first < rows; first += block)
          for (Index column = 0; column < columns; ++column)
            for (Index row = first; row < std::min(first + block, rows); ++row)
              y[at + column * rows + row] = x[at + row * columns + column];
    });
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
