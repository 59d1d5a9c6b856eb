module;
#include <algorithm>
#include <any>
#include <cstddef>
#include <string>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// Without a bias, no mean is subtracted either.
const char* name_of(bool biased) { return biased ? "layer_norm" : "rms_norm"; }

struct LayerNormGradient {
  float epsilon;
  bool biased;
  float offset;

  OpTraits traits() const {
    return {.name = named(name_of(biased), true),
            .in_place = {{0, 2}},
            .can_add = true,
            .can_fuse = true};
  }
  static Demand demand(const Operands& of) {
    return {flops_for(of.inputs[0], 20),
            kernels::Scratch::bytes_for(2 * of.inputs[1].elements() * of.cpu.threads),
            FloatRuns::scratch_bytes(of.inputs[0], of.inputs[1].elements())};
  }
  void run(const Call& call) const {
    const Index width = call.inputs[1].elements();
    float* partial = scratch_of(call).floats(2 * width * call.cpu.threads);  // [threads, 2, width]
    const int parts = split(call.cpu, call.inputs[0].elements() / width, width, [&](Part part) {
      float* sums = partial + 2 * width * part.index;
      std::fill_n(sums, 2 * width, 0.0F);
      kernels::Scratch own = scratch_of(call).of_thread(part.index);
      const FloatRuns x(call.cpu, call.inputs[0], width, own);
      kernels::in_runs(call.cpu, part, call.out(), width, call.epilogue, [&](Part run) {
        for (Index at = run.begin * width; at < run.end * width; at += width)
          routines(call.cpu).layer_norm_gradient(
              {x.read(at, width), 1, width}, {call.in(1), offset, epsilon}, call.in(2) + at,
              call.out() + at, sums, biased ? sums + width : nullptr);
      });
    });
    kernels::gather_sums(call.cpu, partial, parts, 2 * width, sum_into(call, 1), width);
    if (biased)
      kernels::gather_sums(call.cpu, partial + width, parts, 2 * width, sum_into(call, 2), width);
  }
  static Kernels kernels() { return {kernel<LayerNormGradient>({floats, f32})}; }
};

struct LayerNorm {
  float epsilon;
  bool biased;
  float offset;

  OpTraits traits() const { return {.name = name_of(biased), .in_place = {{0, 0}}}; }
  static Demand demand(const Operands& of) {
    const Index width = of.inputs[1].elements();
    return {.flops = flops_for(of.inputs[0], 8),
            .thread_scratch = FloatRuns::scratch_bytes(of.inputs[0], width) +
                              FloatRuns::scratch_bytes(of.outputs[0], width)};
  }
  void run(const Call& call) const {
    const Index width = call.inputs[1].elements();
    split(call.cpu, call.inputs[0].elements() / width, width, [&](Part part) {
      kernels::Scratch own = scratch_of(call).of_thread(part.index);
      const FloatRuns x(call.cpu, call.inputs[0], width, own);
      const FloatRuns y(call.cpu, call.outputs[0], width, own);
      for (Index at = part.begin * width; at < part.end * width; at += width) {
        routines(call.cpu).layer_norm({x.read(at, width), 1, width}, {call.in(1), offset, epsilon},
                                      biased ? call.in(2) : nullptr, y.space(at));
        y.write(at, width);
      }
    });
  }
  static Kernels kernels() { return {kernel<LayerNorm>({floats, f32}, {floats})}; }
  void gradient(Backward& back) const {
    back.emit(biased ? std::vector<std::size_t>{0, 1, 2} : std::vector<std::size_t>{0, 1},
              LayerNormGradient{epsilon, biased, offset},
              {back.input(0), back.input(1), back.upstream()});
  }
};

}  // namespace

TensorId layer_norm(Graph& graph, TensorId x, const Affine& affine) {
  const Shape shape = graph.type(x).shape;
  for (const TensorId vector : {affine.weight, affine.bias})
    require_shape(graph, name_of(true), vector, {shape[-1]});
  return graph.compute(LayerNorm{affine.epsilon, true, 0}, {x, affine.weight, affine.bias}, shape);
}

TensorId rms_norm(Graph& graph, TensorId x, TensorId weight, float epsilon, float offset) {
  const Shape shape = graph.type(x).shape;
  const Index run = graph.type(weight).shape.elements();
  require_shape(graph, name_of(false), weight, {shape[-1] % run == 0 ? run : shape[-1]});
  return graph.compute(LayerNorm{epsilon, false, offset}, {x, weight}, shape);
}

}  // namespace snug::ops
