module;
#include <algorithm>
#include <any>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

// Each operand is read as a matrix, whose columns are all from the joined axis on.

struct Concat {
  int axis;                    ///< of a sample
  std::optional<Index> start;  ///< for the gradient of one part: its first column

  OpTraits traits() const { return {named("concat", start.has_value())}; }
  void run(const Call& call) const {
    const Index all_rows = Shape(call.outputs[0].shape.extents().first(axis + 1)).elements();
    const Index to_width = call.outputs[0].elements() / all_rows;
    const auto part_of = [&](const TensorView& tensor, Index first, Index count) {
      const Index stride = tensor.elements() / all_rows;
      return Matrix{tensor.data, tensor.dtype, all_rows, stride, stride}.column_range(first, count);
    };
    split(call.cpu, all_rows, to_width, [&](Part part) {
      for (Index first = 0; const TensorView& from : call.inputs) {
        const Index count = std::min(from.elements() / all_rows, to_width);
        kernels::convert(call.cpu,
                         part_of(from, start.value_or(0), count).row_range(part.begin, part.size()),
                         part_of(call.outputs[0], first, count).row_range(part.begin, part.size()));
        first += count;
      }
    });
  }
  static Kernels kernels() { return {kernel<Concat>({floats}, {floats})}; }
  void gradient(Backward& back) const {
    Index column = 0;
    for (std::size_t i = 0; i < back.node().inputs.size(); ++i) {
      back.emit({i}, Concat{axis, column}, {back.upstream()});
      const Shape part = back.graph().type(back.input(i)).shape;
      column += Shape(part.extents().subspan(axis)).elements();
    }
  }
};

}  // namespace

TensorId concat(Graph& graph, const std::vector<TensorId>& parts, int axis) {
  Shape whole = graph.type(parts.at(0)).shape;
  whole[axis] = 0;
  for (const TensorId part : parts) {
    const Shape shape = graph.type(part).shape;
    Shape expected = whole;
    if (shape.rank() == whole.rank()) expected[axis] = shape[axis];
    require_shape(graph, "concat", part, expected);
    whole[axis] += shape[axis];
  }
  return graph.compute(Concat{axis}, parts, whole);
}

}  // namespace snug::ops
