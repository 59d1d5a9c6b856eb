module;
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

using kernels::Matrix;

Matrix<float> as_matrix(const TensorView& view) {
  return {view.floats(), rows_of(view), view.shape[-1], view.shape[-1]};
}

struct Linear {
  Cpu cpu;
  Index rows;  ///< per sample
  Index in;
  Index out;
  WeightLayout layout;

  Matrix<const float> in_by_out(const TensorView& weight) const {
    const Matrix<const float> matrix = as_matrix(weight).view();
    return layout == WeightLayout::InOut ? matrix : matrix.transposed();
  }

  /// Of [m, k] x [k, n].
  Demand demand(Index m, Index n, Index k, bool transposed = false) const {
    return {.flops = 2 * static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k),
            .scratch = kernels::matmul_scratch(cpu, m, n, k, transposed),
            .thread_scratch = kernels::matmul_thread_scratch(cpu, n, k)};
  }

  Op input_gradient(TensorId dy, TensorId weight) const {
    return {.type = "linear_input_gradient",
            .inputs = {dy, weight},
            .can_fuse = true,
            .demand = [*this](Index samples) { return demand(samples * rows, in, out); },
            .kernel =
                [*this](const Call& call) {
                  kernels::matmul(call.cpu, as_matrix(call.inputs[0]).view(),
                                  in_by_out(call.inputs[1]).transposed(),
                                  as_matrix(call.outputs[0]), {.epilogue = call.epilogue},
                                  scratch_of(call));
                }};
  }

  Op weight_gradient(TensorId x, TensorId dy) const {
    const bool by_input = layout == WeightLayout::InOut;
    const Index m = by_input ? in : out;
    const Index n = by_input ? out : in;
    return {.type = "linear_weight_gradient",
            .inputs = by_input ? std::vector{x, dy} : std::vector{dy, x},
            .can_add = true,
            .demand = [*this, m, n](Index samples) { return demand(m, n, samples * rows, true); },
            .kernel =
                [](const Call& call) {
                  kernels::matmul(call.cpu, as_matrix(call.inputs[0]).view().transposed(),
                                  as_matrix(call.inputs[1]).view(), as_matrix(call.outputs[0]),
                                  {.add = call.adds(0)}, scratch_of(call));
                }};
  }
};

}  // namespace

TensorId linear(Graph& graph, TensorId x, TensorId weight, std::optional<TensorId> bias,
                WeightLayout layout) {
  const Shape from = graph.type(x).shape;
  const Index in = from[-1];
  const Index out = graph.type(weight).shape[layout == WeightLayout::OutIn ? 0 : -1];
  require_shape(graph, "linear", weight,
                layout == WeightLayout::OutIn ? Shape{out, in} : Shape{in, out});
  if (bias) require_shape(graph, "linear", *bias, {out});
  const Linear self{graph.cpu(), from.elements() / in, in, out, layout};
  const Shape to = from.without_back().with_back(out);

  Op op{.type = "linear", .inputs = {x, weight}, .outputs = {{{to}}}, .can_fuse = true};
  if (bias) op.inputs.push_back(*bias);
  op.demand = [=](Index samples) { return self.demand(samples * self.rows, out, in); };
  op.kernel = [=](const Call& call) {
    kernels::matmul(call.cpu, as_matrix(call.inputs[0]).view(), self.in_by_out(call.inputs[1]),
                    as_matrix(call.outputs[0]),
                    {.bias = bias ? call.in(2) : nullptr, .epilogue = call.epilogue},
                    scratch_of(call));
  };
  // The weight's gradient goes first: it is the last reader of x, whose space dx can then take.
  op.gradient = [=](Backward& back) {
    back.emit({1}, self.weight_gradient(x, back.upstream()));
    if (bias) back.emit({2}, bias_gradient(back.cpu(), back.upstream(), to));
    back.emit({0}, self.input_gradient(back.upstream(), weight));
  };
  return graph.apply(std::move(op))[0];
}

}  // namespace snug::ops
