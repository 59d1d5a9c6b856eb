module;
#include <any>
#include <cstddef>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

// Each operand is read as a matrix, whose columns are all from the joined axis on.

struct ConcatGradient {
  Index rows;   ///< of a sample
  Index start;  ///< the part's first column

  static OpTraits traits() { return {"concat_gradient"}; }
  void run(const Call& call) const {
    const Index all_rows = rows * call.context.samples;
    const Index width = call.outputs[0].elements() / all_rows;
    kernels::copy_rows(call.cpu, call.in(0) + start, call.inputs[0].elements() / all_rows,
                       call.out(), width, all_rows, width);
  }
};

struct Concat {
  Index rows;

  static OpTraits traits() { return {"concat"}; }
  void run(const Call& call) const {
    const Index all_rows = rows * call.context.samples;
    for (float* to = call.out(); const TensorView& part : call.inputs) {
      const Index width = part.elements() / all_rows;
      kernels::copy_rows(call.cpu, part.floats(), width, to, call.outputs[0].elements() / all_rows,
                         all_rows, width);
      to += width;
    }
  }
  void gradient(Backward& back) const {
    Index start = 0;
    for (std::size_t i = 0; i < back.node().inputs.size(); ++i) {
      back.emit({i}, ConcatGradient{rows, start}, {back.upstream()});
      start += back.graph().type(back.input(i)).shape.elements() / rows;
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
  return graph.compute(Concat{Shape(whole.extents().first(axis)).elements()}, parts, whole);
}

}  // namespace snug::ops
