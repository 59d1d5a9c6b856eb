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

/// Without a bias, no mean is subtracted either.
const char* name_of(bool biased) { return biased ? "layer_norm" : "rms_norm"; }

/// The rows that make one term of the weights' gradient. They count from the start of their sample,
/// so that its padding only adds zeros.
struct RowBlocks {
  static constexpr Index most = 32;

  Index samples;
  Index width;
  Index rows;  ///< of a sample

  /// Of x and the weight.
  explicit RowBlocks(std::span<const TensorView> inputs)
      : samples(inputs[0].shape[0]),
        width(inputs[1].elements()),
        rows(inputs[0].elements() / samples / width) {}

  Index per_sample() const { return divide_up(rows, most); }
  Part operator[](Index block) const {
    const Index start = block / per_sample() * rows;
    const Index first = block % per_sample() * most;
    return {0, start + first, start + std::min(first + most, rows)};
  }
};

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
  kernels::Terms terms_of(const RowBlocks& blocks) const {
    return {.count = blocks.samples * blocks.per_sample(),
            .width = (biased ? 2 : 1) * blocks.width,
            .work = std::min(blocks.rows, RowBlocks::most) * blocks.width};
  }
  Demand demand(const Operands& of) const {
    const RowBlocks blocks(of.inputs);
    return {flops_for(of.inputs[0], 20), terms_of(blocks).scratch_bytes(of.cpu),
            FloatRuns::scratch_bytes(of.inputs[0], blocks.width)};
  }
  void run(const Call& call) const {
    const RowBlocks blocks(call.inputs);
    const Index width = blocks.width;
    const kernels::Terms terms = terms_of(blocks);
    const auto differentiate = [&](Index block, float* term, int thread) {
      std::fill_n(term, terms.width, 0.0F);
      kernels::Scratch own = scratch_of(call).of_thread(thread);
      const FloatRuns x(call.cpu, call.inputs[0], width, own);
      kernels::in_runs(call.cpu, blocks[block], call.out(), width, call.epilogue, [&](Part run) {
        for (Index at = run.begin * width; at < run.end * width; at += width)
          routines(call.cpu).layer_norm_gradient(
              {x.read(at, width), 1, width}, {call.in(1), offset, epsilon}, call.in(2) + at,
              call.out() + at, term, biased ? term + width : nullptr);
      });
    };
    const std::array sums{sum_into(call, 1), biased ? sum_into(call, 2) : kernels::Sum{}};
    kernels::add_terms(call.cpu, terms, std::span(sums).first(biased ? 2 : 1), scratch_of(call),
                       differentiate);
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
