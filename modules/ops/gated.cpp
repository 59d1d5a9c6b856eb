// The middle of a gated MLP whose gate and values come from one matrix.
module;
#include <any>
#include <string>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// Its inputs are x and dy.
struct GatedGradient {
  kernels::Activation kind;

  static OpTraits traits() { return {"gated_activation_gradient"}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[1], 80)}; }
  void run(const Call& call) const {
    const Index width = call.inputs[1].shape[-1];
    const Pointwise multiply = routines(call.cpu).multiply;
    const Pointwise activate = kernels::activation(call.cpu, kind);
    const Pointwise chain = kernels::activation_gradient(call.cpu, kind);
    split(call.cpu, rows_of(call.inputs[1]), width, [&](Part part) {
      for (Index row = part.begin; row < part.end; ++row) {
        const float* gate = call.in(0) + 2 * row * width;
        const float* dy = call.in(1) + row * width;
        float* dgate = call.out() + 2 * row * width;
        float* open = dgate + width;  // and in the end the values' gradient
        activate(gate, nullptr, open, width);
        multiply(dy, gate + width, dgate, width);
        chain(dgate, kernels::gradient_reads_output(kind) ? open : gate, dgate, width);
        multiply(dy, open, open, width);
      }
    });
  }
};

struct Gated {
  kernels::Activation kind;

  static OpTraits traits() { return {"gated_activation"}; }
  static Demand demand(const Operands& of) { return {flops_for(of.outputs[0], 40)}; }
  void run(const Call& call) const {
    const Index width = call.outputs[0].shape[-1];
    const Pointwise activate = kernels::activation(call.cpu, kind);
    split(call.cpu, rows_of(call.outputs[0]), width, [&](Part part) {
      for (Index row = part.begin; row < part.end; ++row) {
        const float* gate = call.in(0) + 2 * row * width;
        float* y = call.out() + row * width;
        activate(gate, nullptr, y, width);
        routines(call.cpu).multiply(y, gate + width, y, width);
      }
    });
  }
  void gradient(Backward& back) const {
    back.emit({0}, GatedGradient{kind}, {back.input(0), back.upstream()});
  }
};

}  // namespace

TensorId gated_activation(Graph& graph, TensorId x, kernels::Activation kind) {
  Shape shape = graph.type(x).shape;
  shape[-1] += shape[-1] % 2;
  require_shape(graph, "gated_activation", x, shape);
  shape[-1] /= 2;
  return graph.compute(Gated{kind}, {x}, shape);
}

}  // namespace snug::ops
