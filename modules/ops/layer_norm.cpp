module;
#include <any>
#include <cstddef>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// Without a bias, no mean is subtracted either.
const char* name_of(bool biased) { return biased ? "layer_norm" : "rms_norm"; }

struct LayerNormGradient {
  float epsilon;
  bool biased;

  OpTraits traits() const {
    return {.name = named(name_of(biased), true),
            .in_place = {{0, 2}},
            .can_add = true,
            .can_fuse = true};
  }
  static Demand demand(const Operands& of) {
    return {flops_for(of.inputs[0], 20),
            kernels::layer_norm_gradient_scratch(of.cpu, of.inputs[0].shape[-1])};
  }
  void run(const Call& call) const {
    kernels::layer_norm_gradient(
        call.cpu, rows_of(call.inputs[0]), call.inputs[0].shape[-1], call.in(0),
        {call.in(1), nullptr, epsilon}, call.in(2),
        {call.out(), sum_into(call, 1), biased ? sum_into(call, 2) : kernels::Sum{}}, call.epilogue,
        scratch_of(call));
  }
};

struct LayerNorm {
  float epsilon;
  bool biased;

  OpTraits traits() const { return {.name = name_of(biased), .in_place = {{0, 0}}}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 8)}; }
  void run(const Call& call) const {
    kernels::layer_norm(call.cpu, rows_of(call.inputs[0]), call.inputs[0].shape[-1], call.in(0),
                        {call.in(1), biased ? call.in(2) : nullptr, epsilon}, call.out());
  }
  void gradient(Backward& back) const {
    back.emit(biased ? std::vector<std::size_t>{0, 1, 2} : std::vector<std::size_t>{0, 1},
              LayerNormGradient{epsilon, biased}, {back.input(0), back.input(1), back.upstream()});
  }
};

/// `inputs` are x, the weight and perhaps a bias.
TensorId normalize(Graph& graph, const std::vector<TensorId>& inputs, float epsilon) {
  const Shape shape = graph.type(inputs[0]).shape;
  const bool biased = inputs.size() == 3;
  require_shape(graph, name_of(biased), inputs[1], {shape[-1]});
  require_shape(graph, name_of(biased), inputs.back(), {shape[-1]});
  return graph.compute(LayerNorm{epsilon, biased}, inputs, shape);
}

}  // namespace

TensorId layer_norm(Graph& graph, TensorId x, const Affine& affine) {
  return normalize(graph, {x, affine.weight, affine.bias}, affine.epsilon);
}

TensorId rms_norm(Graph& graph, TensorId x, TensorId weight, float epsilon) {
  return normalize(graph, {x, weight}, epsilon);
}

}  // namespace snug::ops
