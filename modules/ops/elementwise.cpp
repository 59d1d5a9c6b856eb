module;
#include <any>
#include <array>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// A pointwise op may write over either input.
OpTraits pointwise_traits(std::string name) {
  return {.name = std::move(name),
          .in_place = {{0, 0}, {0, 1}},
          .can_fuse = true,
          .activation_tiles = true};
}

void run_pointwise(Pointwise function, const Call& call) {
  kernels::map(call.cpu, function, call.inputs[0], call.inputs.back(), call.outputs[0],
               call.epilogue);
}

struct Activation {
  kernels::Activation kind;
  bool backward = false;

  /// Its name, and its flops per element.
  std::pair<const char*, Index> row() const {
    constexpr std::array<std::pair<const char*, Index>, 6> rows{
        {{"relu", 1}, {"gelu", 55}, {"gelu", 40}, {"silu", 35}, {"tanh", 60}, {"sigmoid", 35}}};
    return rows.at(static_cast<std::size_t>(kind));
  }

  OpTraits traits() const { return pointwise_traits(named(row().first, backward)); }
  Demand demand(const Operands& of) const { return {flops_for(of.outputs[0], row().second)}; }
  Pointwise pointwise(const Cpu& cpu) const {
    const simd::Activation& function = kernels::activation(cpu, kind);
    return backward ? function.backward : function.forward;
  }
  void run(const Call& call) const { run_pointwise(pointwise(call.cpu), call); }
  static Kernels kernels() { return {kernel<Activation>({floats}, {floats})}; }
  void gradient(Backward& back) const {
    const bool saves_output = kernels::activation(back.graph().cpu(), kind).saves_output;
    const TensorId saved = saves_output ? back.output(0) : back.input(0);
    back.emit({0}, Activation{kind, true}, {back.upstream(), saved});
  }
};

struct Add {
  static OpTraits traits() { return pointwise_traits("add"); }
  static Demand demand(const Operands& of) { return {flops_for(of.outputs[0], 1)}; }
  static Pointwise pointwise(const Cpu& cpu) { return routines(cpu).add; }
  static void run(const Call& call) { run_pointwise(pointwise(call.cpu), call); }
  static Kernels kernels() { return {kernel<Add>({floats}, {floats})}; }
  static void gradient(Backward& back) {
    back.pass(0, back.upstream());
    back.pass(1, back.upstream());
  }
};

struct Multiply {
  bool backward = false;

  OpTraits traits() const { return pointwise_traits(named("multiply", backward)); }
  static Demand demand(const Operands& of) { return {flops_for(of.outputs[0], 1)}; }
  static Pointwise pointwise(const Cpu& cpu) { return routines(cpu).multiply; }
  static void run(const Call& call) { run_pointwise(pointwise(call.cpu), call); }
  static Kernels kernels() { return {kernel<Multiply>({floats}, {floats})}; }
  static void gradient(Backward& back) {
    back.emit({0}, Multiply{true}, {back.input(1), back.upstream()});
    back.emit({1}, Multiply{true}, {back.input(0), back.upstream()});
  }
};

struct Scale {
  float factor;
  bool backward = false;

  OpTraits traits() const {
    return {.name = named("scale", backward), .in_place = {{0, 0}}, .activation_tiles = true};
  }
  static Demand demand(const Operands& of) { return {flops_for(of.outputs[0], 1)}; }
  void run(const Call& call) const {
    split(call.cpu, call.outputs[0].elements(), 1, [&](Part part) {
      map_runs(call, part.begin, part.end, [&](const float* x, float* y, Index, Index count) {
        routines(call.cpu).float_summation.start(x, factor, y, count);
      });
    });
  }
  static Kernels kernels() { return {kernel<Scale>({floats}, {floats})}; }
  void gradient(Backward& back) const { back.emit({0}, Scale{factor, true}, {back.upstream()}); }
};

struct Accumulate {
  static OpTraits traits() {
    return {.name = "accumulate", .can_add = true, .adds_micro_batches = true};
  }
  static void run(const Call& call) {
    kernels::accumulate(call.cpu, call.in(0), sum_into(call), call.outputs[0].elements());
  }
};

}  // namespace

TensorId activation(Graph& graph, TensorId x, kernels::Activation kind) {
  return graph.apply(Activation{kind}, {x}, {{graph.type(x)}})[0];
}

TensorId add(Graph& graph, TensorId a, TensorId b) {
  require_shape(graph, "add", b, graph.type(a).shape);
  return graph.apply(Add{}, {a, b}, {{graph.type(a)}})[0];
}

TensorId multiply(Graph& graph, TensorId a, TensorId b) {
  require_shape(graph, "multiply", b, graph.type(a).shape);
  return graph.apply(Multiply{}, {a, b}, {{graph.type(a)}})[0];
}

TensorId scale(Graph& graph, TensorId x, float factor) {
  return factor == 1 ? x : graph.apply(Scale{factor}, {x}, {{graph.type(x)}})[0];
}

Op accumulation() { return Accumulate{}; }

}  // namespace snug::ops
