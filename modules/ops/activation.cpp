module;
#include <array>
#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

struct Traits {
  const char* name;
  Index flops;  ///< per element
};

// In the order of kernels::Activation.
constexpr std::array<Traits, 6> traits{
    {{"relu", 1}, {"gelu", 80}, {"gelu", 40}, {"silu", 35}, {"tanh", 60}, {"sigmoid", 35}}};

}  // namespace

TensorId activation(Graph& graph, TensorId x, kernels::Activation kind) {
  const Traits trait = traits.at(static_cast<std::size_t>(kind));
  const Index flops = trait.flops * graph.type(x).shape.elements();
  Op op = pointwise(trait.name, kernels::activation(graph.cpu(), kind), {x}, flops);
  op.outputs = {{graph.type(x)}};
  op.gradient = [=](Backward& back) {
    const TensorId saved = kernels::gradient_reads_output(kind) ? back.output(0) : back.input(0);
    back.emit({0}, pointwise(std::string(trait.name) + "_gradient",
                             kernels::activation_gradient(back.cpu(), kind),
                             {back.upstream(), saved}, flops));
  };
  return graph.apply(std::move(op))[0];
}

}  // namespace snug::ops
