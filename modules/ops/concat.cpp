module;
#include <cstddef>
#include <format>
#include <functional>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {

TensorId concat(Graph& graph, const std::vector<TensorId>& parts, int axis) {
  Shape whole = graph.type(parts.at(0)).shape;
  const int rank = whole.rank();
  whole[axis] = 0;
  std::vector<Index> starts{0};  // of each part in a row, which is all from `axis` on
  for (const TensorId part : parts) {
    const Shape shape = graph.type(part).shape;
    Shape expected = whole;
    if (shape.rank() == rank) expected[axis] = shape[axis];
    require_shape(graph, "concat", part, expected);
    whole[axis] += shape[axis];
    starts.push_back(starts.back() + Shape(shape.extents().subspan(axis)).elements());
  }
  const Index row = starts.back();
  const Index rows = whole.elements() / row;

  const auto kernel = [=](const Call& call) {
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      const Index width = starts[i + 1] - starts[i];
      kernels::copy_rows(call.cpu, call.in(i), width, call.out() + starts[i], row,
                         rows * call.context.samples, width);
    }
  };
  const auto gradient = [=](Backward& back) {
    for (std::size_t i = 0; i + 1 < starts.size(); ++i)
      back.emit({i}, {.type = "concat_gradient",
                      .inputs = {back.upstream()},
                      .kernel = [=, start = starts[i],
                                 width = starts[i + 1] - starts[i]](const Call& call) {
                        kernels::copy_rows(call.cpu, call.in(0) + start, row, call.out(), width,
                                           rows * call.context.samples, width);
                      }});
  };
  return graph.apply({.type = "concat",
                      .inputs = parts,
                      .outputs = {{{whole}}},
                      .kernel = kernel,
                      .gradient = gradient})[0];
}

}  // namespace snug::ops
