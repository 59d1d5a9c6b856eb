module;
#include <functional>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {

namespace {

/// For each query and key that meet.
double flops_per_score(const kernels::Attention& shape, Index products) {
  return static_cast<double>(shape.heads * (2 * products * shape.head_width + 40));
}

}  // namespace

TensorId attention(Graph& graph, TensorId qkv, const kernels::Attention& shape, float dropout) {
  require_shape(graph, "attention", qkv, {shape.length, shape.packed_width()});
  const Shape to{shape.length, shape.width()};
  const RandomKey key = RandomKey(0).fork(graph.site().scope).fork("attention");
  const auto masks = [=](const StepContext& now) {
    return kernels::Dropout{dropout, now.key_for(key), now.first_place(), now.rank_info.ranks};
  };
  const auto demand = [=](Index products, Bytes thread_scratch, Index pieces) {
    const double flops = static_cast<double>(shape.length) * static_cast<double>(shape.length) / 2 *
                         flops_per_score(shape, products);
    return [=](Index samples) {
      return Demand{.flops = static_cast<double>(samples) * flops,
                    .thread_scratch = thread_scratch,
                    .pieces = samples * pieces};
    };
  };

  const auto kernel = [=](const Call& call) {
    kernels::attend(call.cpu, shape, masks(call.context), call.context.samples, call.in(0),
                    call.out(), call.out(1), scratch_of(call));
  };
  const auto gradient = [=](Backward& back) {
    back.emit({0}, {.type = "attention_gradient",
                    .inputs = {qkv, back.output(0), back.output(1), back.upstream()},
                    .demand = demand(5, kernels::attention_gradient_thread_scratch(shape),
                                     shape.heads / shape.group),
                    .kernel = [=](const Call& call) {
                      kernels::attention_gradient(call.cpu, shape, masks(call.context),
                                                  call.context.samples,
                                                  {call.in(0), call.in(1), call.in(2), call.in(3)},
                                                  call.out(), scratch_of(call));
                    }});
  };
  return graph.apply({.type = "attention",
                      .inputs = {qkv},
                      .outputs = {{{to}}, {TensorType{Shape{shape.heads, shape.length}}}},
                      .demand = demand(2, kernels::attention_thread_scratch(shape), shape.heads),
                      .kernel = kernel,
                      .gradient = gradient})[0];
}

TensorId cached_attention(Graph& graph, TensorId qkv, const kernels::Attention& shape) {
  require_shape(graph, "attention", qkv, {1, shape.packed_width()});
  const TensorId cache =
      graph.state(graph.site().scope + "/cache", {shape.length, 2 * shape.key_width()});
  const auto kernel = [=](const Call& call) {
    kernels::attend_cached(call.cpu, shape, call.context.first_sample, call.context.samples,
                           call.in(0), call.out(1), call.out(), scratch_of(call));
  };
  return graph.apply(
      {.type = "attention",
       .inputs = {qkv, cache},
       .outputs = {{TensorType{Shape{1, shape.width()}}}, graph.next_version(cache)},
       .demand = per_sample(shape.length * static_cast<Index>(flops_per_score(shape, 2)), 0,
                            kernels::attention_thread_scratch(shape)),
       .kernel = kernel})[0];
}

}  // namespace snug::ops
