// Batch norm with its running moments, which is one scale and shift for each channel.
module;
#include <algorithm>
#include <any>
#include <array>
#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// All three ops start their inputs with the weight and the variances.
struct Fixed {
  float epsilon;

  float inverse_deviation(const Call& call, Index channel) const {
    return 1 / std::sqrt(call.in(1)[channel] + epsilon);
  }
  const float* gains(const Call& call, kernels::Scratch& scratch) const {
    const Index channels = call.inputs[0].elements();
    float* gain = scratch.floats(channels);
    for (Index c = 0; c < channels; ++c) gain[c] = call.in(0)[c] * inverse_deviation(call, c);
    return gain;
  }
  static const float* zeros(const Call& call, kernels::Scratch& scratch) {
    float* values = scratch.floats(call.inputs[0].elements());
    std::fill_n(values, call.inputs[0].elements(), 0.0F);
    return values;
  }
  static Demand work(const Operands& of, Index flops_per_element) {
    return {flops_for(of.outputs[0], flops_per_element),
            2 * kernels::Scratch::bytes_for(of.inputs[0].elements())};
  }

  /// Writes (x - center) gain + shift for the third input, x.
  static void transform(const Call& call, const float* center, const float* gain,
                        const float* shift) {
    const Index channels = call.inputs[0].elements();
    split(call.cpu, rows_of(call.inputs[2]), channels, [&](Part part) {
      kernels::in_runs(call.cpu, part, call.out(), channels, call.epilogue, [&](Part run) {
        const Index at = run.begin * channels;
        routines(call.cpu).column_affine({call.in(2) + at, run.size(), channels}, center, gain,
                                         shift, call.out() + at);
      });
    });
  }
};

/// Where the weight and the bias are frozen, x need not be kept. The third input is dy.
struct InputGradient : Fixed {
  static OpTraits traits() { return {.name = "batch_norm_gradient", .in_place = {{0, 2}}}; }
  static Demand demand(const Operands& of) { return work(of, 2); }
  void run(const Call& call) const {
    kernels::Scratch scratch = scratch_of(call);
    const float* zero = zeros(call, scratch);
    transform(call, zero, gains(call, scratch), zero);
  }
};

/// Its further inputs are dy, the means and x.
struct Gradient : Fixed {
  /// The pixels of one sample that make a term. They stay in the cache for all three gradients.
  static Index block(const TensorView& x) {
    return align_up(divide_up(kernels::float_grain, x.shape[-1]), 16);
  }
  static Index pixels(const TensorView& x) { return rows_of(x) / x.shape[0]; }
  static kernels::Terms terms_of(const TensorView& x) {
    return {x.shape[0] * divide_up(pixels(x), block(x)), 2 * x.shape[-1],
            std::min(pixels(x), block(x)) * x.shape[-1]};
  }

  static OpTraits traits() {
    return {.name = "batch_norm_gradient", .in_place = {{0, 2}}, .can_add = true};
  }
  static Demand demand(const Operands& of) {
    Demand demand = work(of, 6);
    demand.scratch += terms_of(of.inputs[2]).scratch_bytes(of.cpu);
    return demand;
  }
  void run(const Call& call) const {
    const simd::Table& simd = routines(call.cpu);
    const TensorView& dy = call.inputs[2];
    const Index channels = dy.shape[-1];
    const Index per_sample = divide_up(pixels(dy), block(dy));
    kernels::Scratch scratch = scratch_of(call);
    const float* zero = zeros(call, scratch);
    const float* gain = gains(call, scratch);
    const auto differentiate = [&](Index index, float* term, int /*thread*/) {
      const Index first = index % per_sample * block(dy);
      const Index at = (index / per_sample * pixels(dy) + first) * channels;
      const simd::Rows rows{dy.floats() + at, std::min(block(dy), pixels(dy) - first), channels};
      std::fill_n(term, 2 * channels, 0.0F);
      simd.column_dots({call.in(4) + at, rows.count, channels}, call.in(3), rows.data, term);
      for (Index c = 0; c < channels; ++c) term[c] *= inverse_deviation(call, c);
      simd.column_sums(rows, term + channels);
      simd.column_affine(rows, zero, gain, zero, call.out() + at);
    };
    kernels::add_terms(call.cpu, terms_of(dy), std::array{sum_into(call, 1), sum_into(call, 2)},
                       scratch, differentiate);
  }
};

/// Its further inputs are x, the means and the bias.
struct FixedBatchNorm : Fixed {
  static OpTraits traits() {
    return {.name = "batch_norm", .in_place = {{0, 2}}, .can_fuse = true};
  }
  static Demand demand(const Operands& of) { return work(of, 3); }
  void run(const Call& call) const {
    kernels::Scratch scratch = scratch_of(call);
    transform(call, call.in(3), gains(call, scratch), call.in(4));
  }
  void gradient(Backward& back) const {
    std::vector reads{back.input(0), back.input(1), back.upstream()};
    if (!back.wants(0) && !back.wants(4)) {
      back.emit({2}, InputGradient{*this}, reads);
      return;
    }
    reads.insert(reads.end(), {back.input(3), back.input(2)});
    back.emit({2, 0, 4}, Gradient{*this}, reads);
  }
};

}  // namespace

TensorId batch_norm_fixed(Graph& graph, TensorId x, const Affine& affine,
                          const RunningMoments& running) {
  return graph.compute(FixedBatchNorm{{affine.epsilon}},
                       {affine.weight, running.variance, x, running.mean, affine.bias},
                       checked_shape(graph, "batch_norm", x, affine));
}

}  // namespace snug::ops
