module;
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// `inputs` are x, the weight and perhaps a bias. Without one, no mean is subtracted either.
TensorId normalize(Graph& graph, const std::string& type, const std::vector<TensorId>& inputs,
                   float epsilon) {
  const Shape shape = graph.type(inputs[0]).shape;
  const Index width = shape[-1];
  const bool biased = inputs.size() == 3;
  require_shape(graph, type, inputs[1], {width});
  require_shape(graph, type, inputs.back(), {width});

  const auto kernel = [=](const Call& call) {
    kernels::layer_norm(call.cpu, rows_of(call.inputs[0]), width, call.in(0),
                        {call.in(1), biased ? call.in(2) : nullptr, epsilon}, call.out());
  };
  const auto gradient_kernel = [=](const Call& call) {
    kernels::layer_norm_gradient(
        call.cpu, rows_of(call.inputs[0]), width, call.in(0), {call.in(1), nullptr, epsilon},
        call.in(2), {call.out(), sum_into(call, 1), biased ? sum_into(call, 2) : kernels::Sum{}},
        call.epilogue, scratch_of(call));
  };
  const auto gradient = [=](Backward& back) {
    back.emit(biased ? std::vector<std::size_t>{0, 1, 2} : std::vector<std::size_t>{0, 1},
              {.type = type + "_gradient",
               .inputs = {back.input(0), back.input(1), back.upstream()},
               .in_place = {{0, 2}},
               .can_add = true,
               .can_fuse = true,
               .demand = per_sample(20 * shape.elements(),
                                    kernels::layer_norm_gradient_scratch(back.cpu(), width)),
               .kernel = gradient_kernel});
  };
  return graph.apply({.type = type,
                      .inputs = inputs,
                      .outputs = {{{shape}}},
                      .in_place = {{0, 0}},
                      .demand = per_sample(8 * shape.elements()),
                      .kernel = kernel,
                      .gradient = gradient})[0];
}

}  // namespace

TensorId layer_norm(Graph& graph, TensorId x, const Affine& affine) {
  return normalize(graph, "layer_norm", {x, affine.weight, affine.bias}, affine.epsilon);
}

TensorId rms_norm(Graph& graph, TensorId x, TensorId weight, float epsilon) {
  return normalize(graph, "rms_norm", {x, weight}, epsilon);
}

}  // namespace snug::ops
