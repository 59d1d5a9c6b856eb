module;
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

using kernels::Convolution;
using Product = Convolution::Product;

/// Completes an op that has its type and inputs.
Op compiled(Op op, const Cpu& cpu, const kernels::ConvolutionShape& shape, Product product) {
  const auto make =
      kernels::suits_winograd(shape) ? kernels::winograd_convolution : kernels::direct_convolution;
  const std::shared_ptr<const Convolution> convolution = make(cpu, shape, product);
  const Convolution::Needs needs = convolution->needs();
  // Each call rearranges the weights or their gradient, on each thread.
  const double set_up = 200 * static_cast<double>(shape.weight_size());
  const Index direct = shape.direct_flops();
  op.demand = [=](Index samples) {
    const auto count = static_cast<double>(samples);
    return Demand{.flops = count * static_cast<double>(direct),
                  .scratch = needs.scratch,
                  .thread_scratch = needs.thread_scratch,
                  .library = needs.library,
                  .extra_flops = set_up + count * static_cast<double>(needs.flops - direct),
                  .pieces = needs.whole_samples ? samples : 0};
  };
  op.code_bytes = needs.code;
  op.can_add = product == Product::WeightGradient;
  op.can_fuse = !op.can_add;
  op.kernel = [=](const Call& call) {
    if (product == Product::WeightGradient)
      convolution->learn(call.context.samples, call.in(0), call.in(1), sum_into(call),
                         scratch_of(call));
    else
      convolution->apply(call.context.samples, call.in(0), call.in(1),
                         call.inputs.size() > 2 ? call.in(2) : nullptr, call.out(), call.epilogue,
                         scratch_of(call));
  };
  return op;
}

}  // namespace

TensorId conv2d(Graph& graph, TensorId x, TensorId weight, std::optional<TensorId> bias,
                const Slides& slides, Index groups) {
  const kernels::Window window = window_over(graph, "conv2d", x, slides);
  const Index out = graph.type(weight).shape[0];
  if (window.channels % groups != 0 || out % groups != 0)
    throw InputError("conv2d has " + std::to_string(groups) + " groups, which must divide its " +
                     std::to_string(window.channels) + " input and " + std::to_string(out) +
                     " output channels");
  require_shape(graph, "conv2d", weight,
                {out, window.channels / groups, slides.down.kernel, slides.across.kernel});
  if (bias) require_shape(graph, "conv2d", *bias, {out});
  const kernels::ConvolutionShape shape{window, out, groups, bias.has_value()};
  const Shape to{window.out_height(), window.out_width(), out};

  Op op{.type = "conv2d", .inputs = {x, weight}, .outputs = {{{to}}}};
  if (bias) op.inputs.push_back(*bias);
  op.gradient = [=](Backward& back) {
    const TensorId dy = back.upstream();
    if (back.wants(1))
      back.emit({1}, compiled({.type = "conv2d_weight_gradient", .inputs = {x, dy}}, back.cpu(),
                              shape, Product::WeightGradient));
    if (bias) back.emit({2}, bias_gradient(back.cpu(), dy, to));
    if (back.wants(0))
      back.emit({0}, compiled({.type = "conv2d_input_gradient", .inputs = {dy, weight}}, back.cpu(),
                              shape, Product::InputGradient));
  };
  return graph.apply(compiled(std::move(op), graph.cpu(), shape, Product::Output))[0];
}

}  // namespace snug::ops
