// From a sequence or an image to one vector, and that vector at unit length.
module;
#include <algorithm>
#include <any>
#include <cmath>
#include <string>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// The mean of some consecutive tokens, which may be just one.
struct PoolTokens {
  TokenPooling kind;
  bool backward = false;

  Slice pooled(Index length) const {
    if (kind == TokenPooling::Mean) return {0, length};
    return {kind == TokenPooling::First ? 0 : length - 1, 1};
  }

  OpTraits traits() const { return {named("pool_tokens", backward)}; }
  Demand demand(const Operands& of) const {
    return {flops_for(backward ? of.outputs[0] : of.inputs[0], 1)};
  }
  void run(const Call& call) const {
    const auto& sum = routines(call.cpu).float_summation;
    const TensorView& tokens = backward ? call.outputs[0] : call.inputs[0];
    const Index padded = sequence_rows(tokens);
    const Index width = tokens.shape[-1];
    split(call.cpu, call.context.samples, padded * width, [&](Part part) {
      for (Index sample = part.begin; sample < part.end; ++sample) {
        const auto [first, count] = pooled(call.context.length_of(sample, padded));
        const float share = 1 / static_cast<float>(count);
        const TensorView to = call.outputs[0].row(sample);
        const float* from = call.inputs[0].row(sample).floats();
        std::fill_n(to.floats(), to.elements(), 0.0F);
        for (Index at = first * width; at < (first + count) * width; at += width)
          sum.add(from + (backward ? 0 : at), share, to.floats() + (backward ? at : 0), width);
      }
    });
  }
  void gradient(Backward& back) const { back.emit({0}, PoolTokens{kind, true}, {back.upstream()}); }
};

/// The gradient's second input is dy.
struct UnitLength {
  bool backward = false;

  OpTraits traits() const { return {named("normalize", backward)}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 5)}; }
  void run(const Call& call) const {
    constexpr float least_norm = 1e-12F;  // PyTorch's
    const simd::Table& simd = routines(call.cpu);
    const Index width = call.inputs[0].shape[-1];
    split(call.cpu, rows_of(call.inputs[0]), width, [&](Part part) {
      for (Index at = part.begin * width; at < part.end * width; at += width) {
        const float* x = call.in(0) + at;
        const float* scaled = call.inputs.back().floats() + at;
        const float inverse = 1 / std::max(std::sqrt(simd.dot(x, x, width)), least_norm);
        simd.float_summation.start(scaled, inverse, call.out() + at, width);
        if (!backward) continue;
        const float along = simd.dot(x, scaled, width) * inverse * inverse;
        simd.float_summation.add(x, -along * inverse, call.out() + at, width);
      }
    });
  }
  static void gradient(Backward& back) {
    back.emit({0}, UnitLength{true}, {back.input(0), back.upstream()});
  }
};

}  // namespace

TensorId pool_tokens(Graph& graph, TensorId x, TokenPooling kind) {
  const TensorType pooled{.shape = {graph.type(x).shape[-1]}, .is_pooled = true};
  return graph.apply(PoolTokens{kind}, {x}, {{pooled}})[0];
}

TensorId normalize(Graph& graph, TensorId x) {
  return graph.compute(UnitLength{}, {x}, graph.type(x).shape);
}

}  // namespace snug::ops
