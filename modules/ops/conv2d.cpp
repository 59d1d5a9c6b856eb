module;
#include <algorithm>
#include <any>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

using Product = kernels::Convolution::Product;

/// Each sample is summed by itself first, since one sum over all pixels would lose too much.
struct ChannelBiasGradient {
  static kernels::Terms terms_of(const TensorView& dy) {
    return {.count = dy.shape[0], .width = dy.shape[-1], .work = dy.elements() / dy.shape[0]};
  }

  static OpTraits traits() { return {.name = "bias_gradient", .can_add = true}; }
  static Demand demand(const Operands& of) {
    return {flops_for(of.inputs[0], 1), terms_of(of.inputs[0]).scratch_bytes(of.cpu)};
  }
  static void run(const Call& call) {
    const TensorView& dy = call.inputs[0];
    const Index channels = dy.shape[-1];
    kernels::add_terms(call.cpu, terms_of(dy), std::array{sum_into(call)}, scratch_of(call),
                       [&](Index sample, float* term, int /*thread*/) {
                         std::fill_n(term, channels, 0.0F);
                         routines(call.cpu).column_sums(
                             {dy.row(sample).floats(), sequence_rows(dy), channels}, term);
                       });
  }
};

std::shared_ptr<const kernels::Convolution> compile(const Cpu& cpu,
                                                    const kernels::ConvolutionShape& shape,
                                                    Product product) {
  if (kernels::suits_winograd(shape)) return kernels::winograd_convolution(cpu, shape, product);
  if (kernels::suits_im2col(shape, product))
    return kernels::im2col_convolution(cpu, shape, product);
  return kernels::direct_convolution(cpu, shape, product);
}

/// One of the three products. It is compiled at once, since only that tells what it needs.
struct Conv2d {
  kernels::ConvolutionShape shape;
  Product product;
  std::shared_ptr<const kernels::Convolution> compiled;
  Index direct_flops;

  Conv2d(const Cpu& cpu, const kernels::ConvolutionShape& of, Product which)
      : shape(of),
        product(which),
        compiled(compile(cpu, of, which)),
        direct_flops(of.direct_flops()) {}

  OpTraits traits() const {
    if (product == Product::WeightGradient)
      return {.name = "conv2d_weight_gradient", .can_add = true};
    return {.name = product == Product::Output ? "conv2d" : "conv2d_input_gradient",
            .can_fuse = true};
  }
  Demand demand(const Operands& of) const {
    kernels::Convolution::Needs needs = compiled->needs();
    if (needs.terms) {
      needs.terms->count = checked_multiply(needs.terms->count, of.samples);
      needs.scratch += needs.terms->scratch_bytes(of.cpu);
    }
    const auto count = static_cast<double>(of.samples);
    // Each call rearranges the weights or their gradient, on each thread.
    const double set_up = 200 * static_cast<double>(shape.weight_size());
    return {.flops = count * static_cast<double>(direct_flops),
            .scratch = needs.scratch,
            .thread_scratch = needs.thread_scratch,
            .library = needs.library,
            .code = needs.code,
            .extra_flops = set_up + count * static_cast<double>(needs.flops - direct_flops),
            .pieces = needs.whole_samples ? of.samples : 0};
  }
  void run(const Call& call) const {
    if (product == Product::WeightGradient)
      compiled->learn(call.context.samples, call.in(0), call.in(1), sum_into(call),
                      scratch_of(call));
    else
      compiled->apply(call.context.samples, call.in(0), call.in(1),
                      call.inputs.size() > 2 ? call.in(2) : nullptr, call.out(), call.epilogue,
                      scratch_of(call));
  }
  void gradient(Backward& back) const {
    const Cpu& cpu = back.graph().cpu();
    const TensorId dy = back.upstream();
    if (back.wants(1))
      back.emit({1}, Conv2d(cpu, shape, Product::WeightGradient), {back.input(0), dy});
    back.emit({2}, ChannelBiasGradient{}, {dy});
    if (back.wants(0))
      back.emit({0}, Conv2d(cpu, shape, Product::InputGradient), {dy, back.input(1)});
  }
};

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
  const Shape to{window.out_height(), window.out_width(), out};
  const auto [down, across] = slides;
  if (window.area() == 1 && down.padding == 0 && across.padding == 0) {
    // Pixels are skipped first. With few channels, oneDNN gets such a weight's gradient wrong.
    if (down.stride > 1 || across.stride > 1)
      return conv2d(graph, pool2d(graph, x, kernels::Pooling::Mean, slides), weight, bias, {},
                    groups);
    // One product over all the samples' pixels is quicker than a convolution of each sample.
    if (groups == 1 && !bias) return graph.compute(linear_product(), {x, weight}, to);
  }
  const kernels::ConvolutionShape shape{window, out, groups, bias.has_value()};
  std::vector inputs{x, weight};
  if (bias) inputs.push_back(*bias);
  return graph.compute(Conv2d(graph.cpu(), shape, Product::Output), inputs, to);
}

}  // namespace snug::ops
