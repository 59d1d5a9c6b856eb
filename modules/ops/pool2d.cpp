module;
#include <functional>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {

TensorId pool2d(Graph& graph, TensorId x, kernels::Pooling kind, const Slides& slides) {
  const bool largest = kind == kernels::Pooling::Max;
  const std::string type = largest ? "max_pool2d" : "avg_pool2d";
  const kernels::Window window = window_over(graph, type, x, slides);
  if (2 * slides.down.padding > slides.down.kernel ||
      2 * slides.across.padding > slides.across.kernel)
    throw InputError(type + " may be padded by at most half its kernel");
  const Shape to{window.out_height(), window.out_width(), window.channels};
  const auto demand = per_sample(checked_multiply(2 * to.elements(), window.area()));

  const auto kernel = [=](const Call& call) {
    kernels::pool(call.cpu, kind, window, call.context.samples, call.in(0), call.out());
  };
  const auto gradient = [=](Backward& back) {
    back.emit({0},
              {.type = type + "_gradient",
               .inputs = largest ? std::vector{back.upstream(), x} : std::vector{back.upstream()},
               .demand = demand,
               .kernel = [=](const Call& call) {
                 kernels::pool_gradient(call.cpu, kind, window, call.context.samples,
                                        largest ? call.in(1) : nullptr, call.in(0), call.out());
               }});
  };
  return graph.apply({.type = type,
                      .inputs = {x},
                      .outputs = {{{to}}},
                      .demand = demand,
                      .kernel = kernel,
                      .gradient = gradient})[0];
}

}  // namespace snug::ops
