module;
#include <algorithm>
#include <any>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

struct ClassTokenGradient {
  static OpTraits traits() { return {.name = "class_token_gradient", .can_add = true}; }
  static void run(const Call& call) {
    const TensorView& dy = call.inputs[0];
    const Index width = dy.shape[-1];
    for (Index sample = 0; sample < call.context.samples; ++sample) {
      std::copy_n(dy.row(sample).floats() + width, dy.row(sample).elements() - width,
                  call.outputs[0].row(sample).floats());
      kernels::accumulate(call.cpu, dy.row(sample).floats(),
                          {call.out(1), call.adds(1) || sample > 0}, width);
    }
  }
};

struct ClassToken {
  static OpTraits traits() { return {"class_token"}; }
  static void run(const Call& call) {
    for (Index sample = 0; sample < call.context.samples; ++sample) {
      const TensorView x = call.inputs[0].row(sample);
      float* rest = std::copy_n(call.in(1), x.shape[-1], call.outputs[0].row(sample).floats());
      std::copy_n(x.floats(), x.elements(), rest);
    }
  }
  static void gradient(Backward& back) {
    back.emit({0, 1}, ClassTokenGradient{}, {back.upstream()});
  }
};

}  // namespace

TensorId with_class_token(Graph& graph, TensorId x, TensorId token) {
  const Shape shape = graph.type(x).shape;
  require_shape(graph, "class_token", token, {1, 1, shape[-1]});
  return graph.compute(ClassToken{}, {x, token}, {shape.without_back().elements() + 1, shape[-1]});
}

}  // namespace snug::ops
