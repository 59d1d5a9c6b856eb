module;
#include <algorithm>
#include <any>
#include <array>
#include <span>
#include <string>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// Of one of the vectors of the first input.
Index position_of(const Call& call, Samples samples, Index vector) {
  return samples == Samples::Sequences ? vector % call.inputs[0].shape[-2]
                                       : call.context.first_sample + vector;
}

/// Of the sequence that such a vector is in. Padding and the other samples must not count.
Index length_of(const Call& call, Samples samples, Index vector) {
  if (samples == Samples::NextTokens) return call.context.text_length;
  const Index padded = call.inputs[0].shape[-2];
  return call.context.length_of(vector / padded, padded);
}

struct PositionGradient {
  Index first;

  static OpTraits traits() { return {.name = "position_gradient", .can_add = true}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 1)}; }
  void run(const Call& call) const {
    const Index size = call.inputs[0].row(0).elements();
    float* sums = call.out() + first * call.inputs[0].shape[-1];
    if (!call.adds(0)) kernels::clear(call.cpu, call.out(), call.outputs[0].elements());
    for (Index sample = 0; sample < call.context.samples; ++sample)
      kernels::accumulate(call.cpu, call.in(0) + sample * size, {sums, true}, size);
  }
};

struct AddPositions {
  Samples samples;
  Index first;  ///< the table's row for position 0

  static OpTraits traits() { return {.name = "add_positions", .in_place = {{0, 0}}}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 1)}; }
  void run(const Call& call) const {
    const Index width = call.inputs[0].shape[-1];
    split(call.cpu, rows_of(call.inputs[0]), width, [&](Part part) {
      std::array<float, 1024> buffer;
      for (Index i = part.begin; i < part.end; ++i)
        for (Index j = 0; j < width; j += std::ssize(buffer)) {
          const Index count = std::min(std::ssize(buffer), width - j);
          decode(call.inputs[1], (first + position_of(call, samples, i)) * width + j,
                 std::span(buffer).first(count));
          routines(call.cpu).add(call.in(0) + i * width + j, buffer.data(),
                                 call.out() + i * width + j, count);
        }
    });
  }
  static Kernels kernels() { return {kernel<AddPositions>({f32, floats_or_quantized})}; }
  void gradient(Backward& back) const {
    back.emit({1}, PositionGradient{first}, {back.upstream()});
    back.pass(0, back.upstream());
  }
};

struct Rotate {
  Index heads;
  Rotation rotation;
  Samples samples;
  bool backward = false;

  OpTraits traits() const { return {.name = named("rotate", backward), .in_place = {{0, 0}}}; }
  Demand demand(const Operands& of) const {
    return {.flops = static_cast<double>(rows_of(of.inputs[0])) *
                     static_cast<double>(std::ssize(rotation.frequencies) * (800 + 80 * heads)),
            .thread_scratch = FloatRuns::scratch_bytes(of.outputs[0], of.outputs[0].shape[-1])};
  }
  void run(const Call& call) const {
    const Index width = call.inputs[0].shape[-1];
    split(call.cpu, rows_of(call.inputs[0]), width, [&](Part part) {
      kernels::Scratch own = scratch_of(call).of_thread(part.index);
      const FloatRuns y(call.cpu, call.outputs[0], width, own);
      for (Index i = part.begin; i < part.end; ++i) {
        const Matrix from = Matrix::of(call.inputs[0]).row_range(i, 1);
        const Matrix turned = Matrix::of(y.space(i * width), 1, width, width);
        if (from.data != turned.data) kernels::convert(call.cpu, from, turned);
        const auto position = static_cast<float>(position_of(call, samples, i));
        const std::vector<float>& frequencies = rotation.is_long(length_of(call, samples, i))
                                                    ? rotation.long_frequencies
                                                    : rotation.frequencies;
        const simd::Rotation by{frequencies.data(), std::ssize(frequencies), heads,
                                rotation.head_width, rotation.gain};
        routines(call.cpu).rotate(by, backward ? -position : position, turned.row(0));
        y.write(i * width, width);
      }
    });
  }
  static Kernels kernels() { return {kernel<Rotate>({floats}, {floats})}; }
  void gradient(Backward& back) const {
    back.emit({0}, Rotate{heads, rotation, samples, true}, {back.upstream()});
  }
};

}  // namespace

TensorId add_positions(Graph& graph, TensorId x, TensorId table, Samples samples, Index first) {
  const Shape shape = graph.type(x).shape;
  require_shape(graph, "add_positions", table,
                graph.type(table).shape.without_back().with_back(shape[1]));
  return graph.compute(AddPositions{samples, first}, {x, table}, shape);
}

TensorId rotate(Graph& graph, TensorId x, Index heads, const Rotation& rotation, Samples samples) {
  return graph.compute(Rotate{heads, rotation, samples}, {x}, graph.type(x).shape);
}

}  // namespace snug::ops
