module;
#include <algorithm>
#include <any>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// [sets, pixels, channels], normalised in each set over its pixels and a group of channels. Group
/// norm has a set per sample. Batch norm has one set, and a group per channel.
struct ChannelGroups {
  Index sets;
  Index pixels;
  Index channels;
  Index groups;
};

struct NormWeights {
  const float* weight;
  const float* bias;
  float epsilon;
};

/// Normalises one set of pixels after another. Every array here has one entry per channel.
class Normalizer {
 public:
  static Bytes scratch_bytes(const Cpu& cpu, Index channels) {
    return 6 * kernels::Scratch::bytes_for(channels) +
           kernels::Scratch::bytes_for(cpu.threads * channels);
  }

  Normalizer(const Cpu& cpu, ChannelGroups shape, NormWeights weights, kernels::Scratch scratch)
      : cpu_(cpu),
        shape_(shape),
        weights_(weights),
        group_size_(shape.channels / shape.groups),
        center_(scratch.floats(shape.channels)),
        gain_(scratch.floats(shape.channels)),
        scale_(scratch.floats(shape.channels)),
        shift_(scratch.floats(shape.channels)),
        sums_(scratch.floats(shape.channels)),
        dots_(scratch.floats(shape.channels)),
        partial_(scratch.floats(cpu.threads * shape.channels)) {}

  void measure(const float* x, float* mean, float* variance) {
    reduce(sums_, [&](Part part, float* out) { simd_.column_sums(rows(x, part), out); });
    for (Index group = 0; group < shape_.groups; ++group) {
      mean[group] = group_mean(sums_, group);
      std::fill_n(center_ + group * group_size_, group_size_, mean[group]);
    }
    reduce(sums_,
           [&](Part part, float* out) { simd_.column_squares(rows(x, part), center_, out); });
    for (Index group = 0; group < shape_.groups; ++group)
      variance[group] = group_mean(sums_, group);
  }

  /// `x` and `y` are those of all sets.
  void apply(Index set, const float* x, const float* mean, const float* variance, float* y,
             const Epilogue& epilogue) {
    spread(mean, variance);
    const Index first = set * shape_.pixels;
    split(cpu_, shape_.pixels, shape_.channels, [&](Part part) {
      const Part pixels{part.index, first + part.begin, first + part.end};
      kernels::in_runs(cpu_, pixels, y, shape_.channels, epilogue, [&](Part run) {
        simd_.column_affine(rows(x, run), center_, gain_, weights_.bias, y + offset(run));
      });
    });
  }

  /// Adds to `dweight` and `dbias`.
  void differentiate(const float* x, const float* mean, const float* variance, const float* dy,
                     float* dx, float* dweight, float* dbias) {
    spread(mean, variance);
    reduce(sums_, [&](Part part, float* out) { simd_.column_sums(rows(dy, part), out); });
    reduce(dots_, [&](Part part, float* out) {
      simd_.column_dots(rows(x, part), center_, dy + offset(part), out);
    });
    for (Index group = 0; group < shape_.groups; ++group) {
      const Index first = group * group_size_;
      const float inverse = inverse_deviation(variance[group]);
      for (Index channel = first; channel < first + group_size_; ++channel) {
        dweight[channel] += dots_[channel] * inverse;
        dbias[channel] += sums_[channel];
        dots_[channel] *= gain_[channel];
        sums_[channel] *= gain_[channel];
      }
      // What reaches x through the group's variance, and through its mean.
      std::fill_n(scale_ + first, group_size_, -group_mean(dots_, group) * inverse * inverse);
      std::fill_n(shift_ + first, group_size_, -group_mean(sums_, group));
    }
    split(cpu_, shape_.pixels, shape_.channels, [&](Part part) {
      simd_.column_affine_gradient(rows(x, part), center_, scale_, shift_, gain_, dy + offset(part),
                                   dx + offset(part));
    });
  }

 private:
  Index offset(Part part) const { return part.begin * shape_.channels; }
  simd::Rows rows(const float* x, Part part) const {
    return {x + offset(part), part.size(), shape_.channels};
  }
  float inverse_deviation(float variance) const {
    return 1 / std::sqrt(variance + weights_.epsilon);
  }
  float group_mean(const float* sums, Index group) const {
    const float* first = sums + group * group_size_;
    return std::accumulate(first, first + group_size_, 0.0F) /
           static_cast<float>(shape_.pixels * group_size_);
  }

  void spread(const float* mean, const float* variance) {
    for (Index group = 0; group < shape_.groups; ++group) {
      const float inverse = inverse_deviation(variance[group]);
      for (Index channel = group * group_size_; channel < (group + 1) * group_size_; ++channel) {
        center_[channel] = mean[group];
        gain_[channel] = weights_.weight[channel] * inverse;
      }
    }
  }

  template <class Body>
  void reduce(float* total, Body add_columns) {
    const int parts = split(cpu_, shape_.pixels, shape_.channels, [&](Part part) {
      float* sums = partial_ + part.index * shape_.channels;
      std::fill_n(sums, shape_.channels, 0.0F);
      add_columns(part, sums);
    });
    kernels::gather_sums(cpu_, partial_, parts, shape_.channels, {total, false}, shape_.channels);
  }

  Cpu cpu_;
  const simd::Table& simd_ = routines(cpu_);
  ChannelGroups shape_;
  NormWeights weights_;
  Index group_size_;
  float *center_, *gain_, *scale_, *shift_, *sums_, *dots_, *partial_;
};

/// Group norm and batch norm differ only in which values share their moments.
struct Norm {
  Index groups;
  float epsilon;
  bool across_samples;

  const char* name() const { return across_samples ? "batch_norm" : "group_norm"; }

  ChannelGroups sets(const Call& call) const {
    const Index count = across_samples ? 1 : call.context.samples;
    return {count, rows_of(call.inputs[0]) / count, call.inputs[0].shape[-1], groups};
  }

  /// Calls `body(normalizer, set, its offset, part)` for each set, and returns the number of parts.
  /// Threads share the sets, or the pixels where there is only one set.
  template <class Body>
  int for_sets(const Call& call, NormWeights weights, kernels::Scratch scratch, Body body) const {
    const ChannelGroups shape = sets(call);
    const Index size = shape.pixels * shape.channels;
    const Cpu inner = shape.sets == 1 ? call.cpu : Cpu{1, call.cpu.isa};
    return split(call.cpu, shape.sets, size, [&](Part part) {
      const Bytes bytes = Normalizer::scratch_bytes(inner, shape.channels);
      Normalizer normalizer(inner, shape, weights, scratch.part(part.index, bytes));
      for (Index set = part.begin; set < part.end; ++set)
        body(normalizer, set, set * size, part.index);
    });
  }

  Demand work(const Operands& of, Index flops_per_element) const {
    const Index channels = of.inputs[0].shape[-1];
    return {.flops = flops_for(of.inputs[0], flops_per_element),
            .scratch = kernels::Scratch::bytes_for(2 * channels * of.cpu.threads) +
                       of.cpu.threads * Normalizer::scratch_bytes(Cpu{}, channels),
            .pieces = !across_samples && of.samples > 1 ? of.samples : 0};
  }
};

struct ChannelNormGradient : Norm {
  OpTraits traits() const {
    return {.name = named(name(), true), .in_place = {{0, 3}}, .can_add = true};
  }
  Demand demand(const Operands& of) const { return work(of, 12); }
  void run(const Call& call) const {
    const Index channels = call.inputs[0].shape[-1];
    const Index stride = 2 * channels;
    kernels::Scratch scratch = scratch_of(call);
    float* partial = scratch.floats(call.cpu.threads * stride);  // [threads, 2, channels]
    std::fill_n(partial, call.cpu.threads * stride, 0.0F);
    const auto differentiate = [&](Normalizer& normalizer, Index set, Index at, int part) {
      const float* mean = call.in(1) + 2 * set * groups;
      float* sums = partial + part * stride;
      normalizer.differentiate(call.in(0) + at, mean, mean + groups, call.in(3) + at,
                               call.out() + at, sums, sums + channels);
    };
    const int parts = for_sets(call, {call.in(2), nullptr, epsilon}, scratch, differentiate);
    kernels::gather_sums(call.cpu, partial, parts, stride, sum_into(call, 1), channels);
    kernels::gather_sums(call.cpu, partial + channels, parts, stride, sum_into(call, 2), channels);
  }
};

/// Its second output is [sets, 2, groups]: the means, then the biased variances.
struct ChannelNorm : Norm {
  OpTraits traits() const {
    return {.name = name(),
            .in_place = {{0, 0}},
            .can_fuse = true,
            .mixes_samples = across_samples,
            .batch_statistics = across_samples};
  }
  Demand demand(const Operands& of) const { return work(of, 8); }
  void run(const Call& call) const {
    const auto normalize = [&](Normalizer& normalizer, Index set, Index at, int /*part*/) {
      float* mean = call.out(1) + 2 * set * groups;
      normalizer.measure(call.in(0) + at, mean, mean + groups);
      normalizer.apply(set, call.in(0), mean, mean + groups, call.out(), call.epilogue);
    };
    for_sets(call, {call.in(1), call.in(2), epsilon}, scratch_of(call), normalize);
  }
  void gradient(Backward& back) const {
    back.emit({0, 1, 2}, ChannelNormGradient{*this},
              {back.input(0), back.output(1), back.input(1), back.upstream()});
  }
};

struct FixedBatchNorm : Norm {
  OpTraits traits() const { return {.name = name(), .in_place = {{0, 0}}, .can_fuse = true}; }
  Demand demand(const Operands& of) const { return work(of, 8); }
  void run(const Call& call) const {
    Normalizer(call.cpu, sets(call), {call.in(1), call.in(2), epsilon}, scratch_of(call))
        .apply(0, call.in(0), call.in(3), call.in(4), call.out(), call.epilogue);
  }
};

struct TrackMoments {
  Index pixels;
  float momentum;

  static OpTraits traits() { return {"running_moments"}; }
  void run(const Call& call) const {
    const auto count = static_cast<float>(pixels * call.context.samples);
    if (count == 1) return;  // a lone value at the end of an epoch has no variance to record
    const Index channels = call.outputs[0].elements();
    const float* mean = call.in(0);
    const float* variance = mean + channels;
    for (Index c = 0; c < channels; ++c) {
      call.out(0)[c] += momentum * (mean[c] - call.out(0)[c]);
      call.out(1)[c] += momentum * (variance[c] * count / (count - 1) - call.out(1)[c]);
    }
    ++*call.outputs[2].as<std::int64_t>();
  }
  static Kernels kernels() { return {kernel<TrackMoments>({f32, f32, f32, i64}, {f32, f32, i64})}; }
};

/// The shape of x, once `affine` is found to suit it.
Shape checked_shape(const Graph& graph, const char* op, TensorId x, const Affine& affine) {
  const Shape shape = graph.type(x).shape;
  require_shape(graph, op, affine.weight, {shape[-1]});
  require_shape(graph, op, affine.bias, {shape[-1]});
  return shape;
}

}  // namespace

TensorId group_norm(Graph& graph, TensorId x, Index groups, const Affine& affine) {
  const Shape shape = checked_shape(graph, "group_norm", x, affine);
  if (shape[-1] % groups != 0)
    throw InputError("group_norm has " + std::to_string(groups) +
                     " groups, which must divide its " + std::to_string(shape[-1]) + " channels");
  return graph.apply(ChannelNorm{{groups, affine.epsilon, false}}, {x, affine.weight, affine.bias},
                     {{TensorType{shape}}, {TensorType{Shape{2, groups}}}})[0];
}

TensorId batch_norm(Graph& graph, TensorId x, const Affine& affine, const RunningMoments& running) {
  const Shape shape = checked_shape(graph, "batch_norm", x, affine);
  const TensorType moments{Shape{2, shape[-1]}, DType::F32, false};
  const std::vector outputs =
      graph.apply(ChannelNorm{{shape[-1], affine.epsilon, true}}, {x, affine.weight, affine.bias},
                  {{TensorType{shape}}, {moments}});
  graph.apply(TrackMoments{shape.elements() / shape[-1], running.momentum},
              {outputs[1], running.mean, running.variance, running.batches},
              {graph.next_version(running.mean), graph.next_version(running.variance),
               graph.next_version(running.batches)});
  return outputs[0];
}

TensorId batch_norm_fixed(Graph& graph, TensorId x, const Affine& affine,
                          const RunningMoments& running) {
  const Shape shape = checked_shape(graph, "batch_norm", x, affine);
  return graph.compute(FixedBatchNorm{{shape[-1], affine.epsilon, true}},
                       {x, affine.weight, affine.bias, running.mean, running.variance}, shape);
}

}  // namespace snug::ops
