module;
#include <any>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

const char* name_of(kernels::Pooling kind) {
  return kind == kernels::Pooling::Max ? "max_pool2d" : "avg_pool2d";
}

struct Pool2d {
  kernels::Pooling kind;
  kernels::Window window;
  bool backward = false;  ///< it then reads dy, and for a maximum x

  OpTraits traits() const { return {named(name_of(kind), backward)}; }
  Demand demand(const Operands& of) const {
    return {flops_for(backward ? of.inputs[0] : of.outputs[0], 2) *
            static_cast<double>(window.area())};
  }
  void run(const Call& call) const {
    if (backward)
      kernels::pool_gradient(call.cpu, kind, window, call.context.samples,
                             call.inputs.back().floats(), call.in(0), call.out());
    else
      kernels::pool(call.cpu, kind, window, call.context.samples, call.in(0), call.out());
  }
  void gradient(Backward& back) const {
    std::vector reads{back.upstream()};
    if (kind == kernels::Pooling::Max) reads.push_back(back.input(0));
    back.emit({0}, Pool2d{kind, window, true}, reads);
  }
};

}  // namespace

TensorId pool2d(Graph& graph, TensorId x, kernels::Pooling kind, const Slides& slides) {
  const std::string name = name_of(kind);
  const kernels::Window window = window_over(graph, name, x, slides);
  if (2 * slides.down.padding > slides.down.kernel ||
      2 * slides.across.padding > slides.across.kernel)
    throw InputError(name + " may be padded by at most half its kernel");
  const Shape to{window.out_height(), window.out_width(), window.channels};
  checked_multiply(2 * to.elements(), window.area());  // refuses work that could never end
  return graph.compute(Pool2d{kind, window}, {x}, to);
}

}  // namespace snug::ops
