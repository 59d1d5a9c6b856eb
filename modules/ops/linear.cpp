module;
#include <any>
#include <optional>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// Of a product that is `depth` deep, whose right factor is the second input.
Demand product_demand(const Operands& of, Index depth, bool left_transposed) {
  const TensorView& c = of.outputs[0];
  return {flops_for(c, 2 * depth),
          kernels::matmul_scratch(of.cpu, rows_of(c), c.shape[-1], depth, left_transposed),
          kernels::matmul_thread_scratch(of.cpu, c.shape[-1], depth, of.inputs[1].dtype)};
}

/// The first input, transposed, times the second.
struct WeightGradient {
  static OpTraits traits() { return {.name = "linear_weight_gradient", .can_add = true}; }
  static Demand demand(const Operands& of) {
    return product_demand(of, rows_of(of.inputs[0]), true);
  }
  static void run(const Call& call) {
    kernels::matmul(call.cpu, as_matrix(call.inputs[0]).view().transposed(),
                    {call.inputs[1], false}, as_matrix(call.outputs[0]), {.add = call.adds(0)},
                    scratch_of(call));
  }
};

/// x times the weight, plus perhaps a bias. The gradient of x is the same with the weight turned.
struct Linear {
  bool transposed;  ///< the weight
  bool backward = false;

  OpTraits traits() const {
    return {.name = backward ? "linear_input_gradient" : "linear", .can_fuse = true};
  }
  static Demand demand(const Operands& of) {
    return product_demand(of, of.inputs[0].shape[-1], false);
  }
  void run(const Call& call) const {
    const float* bias = call.inputs.size() > 2 ? call.in(2) : nullptr;
    kernels::matmul(call.cpu, as_matrix(call.inputs[0]).view(), {call.inputs[1], transposed},
                    as_matrix(call.outputs[0]), {.bias = bias, .epilogue = call.epilogue},
                    scratch_of(call));
  }
  static Kernels kernels() { return {kernel<Linear>({f32, floats, f32})}; }
  // The weight's gradient goes first: it is the last reader of x, whose space dx can then take.
  void gradient(Backward& back) const {
    const TensorId x = back.input(0);
    const TensorId dy = back.upstream();
    back.emit({1}, WeightGradient{}, transposed ? std::vector{dy, x} : std::vector{x, dy});
    back.emit({2}, bias_gradient(), {dy});
    back.emit({0}, Linear{!transposed, true}, {dy, back.input(1)});
  }
};

}  // namespace

TensorId linear(Graph& graph, TensorId x, TensorId weight, std::optional<TensorId> bias,
                WeightLayout layout) {
  const bool transposed = layout == WeightLayout::OutIn;
  const Shape from = graph.type(x).shape;
  const Index out = graph.type(weight).shape[transposed ? 0 : -1];
  require_shape(graph, "linear", weight, transposed ? Shape{out, from[-1]} : Shape{from[-1], out});
  if (bias) require_shape(graph, "linear", *bias, {out});
  std::vector inputs{x, weight};
  if (bias) inputs.push_back(*bias);
  return graph.compute(Linear{transposed}, inputs, from.without_back().with_back(out));
}

}  // namespace snug::ops
