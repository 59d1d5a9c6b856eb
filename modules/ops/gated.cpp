// The middle of a gated MLP. As one op, it need not keep the gate's activation for its gradient.
module;
#include <algorithm>
#include <any>
#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

using Buffer = std::array<float, kernels::run_floats>;

/// The gates and the values, or their gradients: two tensors, or the halves of each row of one.
struct Halves {
  alignas(tensor_alignment) std::array<Buffer, 2> buffers;
  FloatRuns gates;
  FloatRuns values;
  Index stride;
  Index offset;

  Halves(const Cpu& cpu, std::span<const TensorView> tensors, Index width)
      : gates(cpu, tensors.front(), buffers[0].data()),
        values(cpu, tensors.back(), buffers[1].data()),
        stride(tensors.front().shape[-1]),
        offset(stride - width) {}

  Index gate_at(Index row, Index column) const { return row * stride + column; }
  Index value_at(Index row, Index column) const { return gate_at(row, column) + offset; }
};

/// Calls `body(row, column, count)` for each run of a part's rows.
void for_runs(Part part, Index width, const auto& body) {
  for (Index row = part.begin; row < part.end; ++row)
    for (Index column = 0; column < width; column += kernels::run_floats)
      body(row, column, std::min(kernels::run_floats, width - column));
}

/// Its inputs are those of the op, and then dy.
struct GatedGradient {
  kernels::Activation kind;

  static OpTraits traits() {
    return {.name = "gated_activation_gradient",
            .in_place = {{0, 0}, {1, 1}},
            .activation_tiles = true};
  }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs.back(), 60)}; }
  void run(const Call& call) const {
    const TensorView& upstream = call.inputs.back();
    const Index width = upstream.shape[-1];
    const auto differentiate = kernels::activation(call.cpu, kind).gated_backward;
    split(call.cpu, rows_of(upstream), width, [&](Part part) {
      Halves x(call.cpu, call.inputs.first(call.outputs.size()), width);
      Halves dx(call.cpu, call.outputs, width);
      alignas(tensor_alignment) Buffer buffer;
      const FloatRuns dy(call.cpu, upstream, buffer.data());
      for_runs(part, width, [&](Index row, Index column, Index count) {
        const Index gate_at = x.gate_at(row, column);
        const Index value_at = x.value_at(row, column);
        differentiate(x.gates.read(gate_at, count), x.values.read(value_at, count),
                      dy.read(row * width + column, count), dx.gates.space(gate_at),
                      dx.values.space(value_at), count);
        dx.gates.write(gate_at, count);
        dx.values.write(value_at, count);
      });
    });
  }
  static Kernels kernels() { return {kernel<GatedGradient>({floats}, {floats})}; }
};

struct Gated {
  kernels::Activation kind;

  static OpTraits traits() { return {.name = "gated_activation", .activation_tiles = true}; }
  static Demand demand(const Operands& of) { return {flops_for(of.outputs[0], 40)}; }
  void run(const Call& call) const {
    const Index width = call.outputs[0].shape[-1];
    const Pointwise gate = kernels::activation(call.cpu, kind).gated;
    split(call.cpu, rows_of(call.outputs[0]), width, [&](Part part) {
      Halves x(call.cpu, call.inputs, width);
      alignas(tensor_alignment) Buffer buffer;
      const FloatRuns y(call.cpu, call.outputs[0], buffer.data());
      for_runs(part, width, [&](Index row, Index column, Index count) {
        gate(x.gates.read(x.gate_at(row, column), count),
             x.values.read(x.value_at(row, column), count), y.space(row * width + column), count);
        y.write(row * width + column, count);
      });
    });
  }
  static Kernels kernels() { return {kernel<Gated>({floats}, {floats})}; }
  void gradient(Backward& back) const {
    std::vector<TensorId> reads = back.node().inputs;
    const auto of =
        reads.size() == 1 ? std::vector<std::size_t>{0} : std::vector<std::size_t>{0, 1};
    reads.push_back(back.upstream());
    back.emit(of, GatedGradient{kind}, reads);
  }
};

}  // namespace

TensorId gated_activation(Graph& graph, TensorId gates, TensorId values, kernels::Activation kind) {
  require_shape(graph, "gated_activation", values, graph.type(gates).shape);
  return graph.compute(Gated{kind}, {gates, values}, graph.type(gates).shape);
}

TensorId gated_activation(Graph& graph, TensorId x, kernels::Activation kind) {
  Shape shape = graph.type(x).shape;
  shape[-1] += shape[-1] % 2;
  require_shape(graph, "gated_activation", x, shape);
  shape[-1] /= 2;
  return graph.compute(Gated{kind}, {x}, shape);
}

}  // namespace snug::ops
