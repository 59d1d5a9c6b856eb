module;
#include <algorithm>
#include <any>
#include <array>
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

  Index set_size() const { return pixels * channels; }
  /// The pixels that make one term of a sum over a set.
  Index block() const { return align_up(divide_up(kernels::float_grain, channels), 64); }
  kernels::Terms blocks() const {
    return {divide_up(pixels, block()), channels, block() * channels};
  }
};

struct NormWeights {
  const float* weight;
  const float* bias;
  float epsilon;
};

/// Normalises one set of pixels after another. Every array here has one entry per channel.
class Normalizer {
 public:
  static Bytes scratch_bytes(const Cpu& cpu, ChannelGroups shape) {
    return 6 * kernels::Scratch::bytes_for(shape.channels) + shape.blocks().scratch_bytes(cpu);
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
        rest_(scratch) {}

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

  /// `dweight` and `dbias` take this set's terms.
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
        dweight[channel] = dots_[channel] * inverse;
        dbias[channel] = sums_[channel];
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
    const Index block = shape_.block();
    kernels::add_terms(
        cpu_, shape_.blocks(), std::array{kernels::Sum{total, false}}, rest_,
        [&](Index index, float* sums, int thread) {
          std::fill_n(sums, shape_.channels, 0.0F);
          add_columns(Part{thread, index * block, std::min((index + 1) * block, shape_.pixels)},
                      sums);
        });
  }

  Cpu cpu_;
  const simd::Table& simd_ = routines(cpu_);
  ChannelGroups shape_;
  NormWeights weights_;
  Index group_size_;
  float *center_, *gain_, *scale_, *shift_, *sums_, *dots_;
  kernels::Scratch rest_;
};

/// Group norm and batch norm differ only in which values share their moments.
struct Norm {
  Index groups;
  float epsilon;
  bool across_samples;

  const char* name() const { return across_samples ? "batch_norm" : "group_norm"; }

  ChannelGroups sets(const TensorView& x) const {
    const Index count = across_samples ? 1 : x.shape[0];
    return {count, rows_of(x) / count, x.shape[-1], groups};
  }

  /// For one thread of those that share the sets. Where there is only one, they share its pixels.
  static Normalizer normalizer_for(const Call& call, ChannelGroups shape, NormWeights weights,
                                   int thread) {
    const Cpu inner = shape.sets == 1 ? call.cpu : Cpu{1, call.cpu.isa};
    return {inner, shape, weights,
            scratch_of(call).part(thread, Normalizer::scratch_bytes(inner, shape))};
  }
  static Bytes normalizers_bytes(const Cpu& cpu, ChannelGroups shape) {
    return cpu.threads * Normalizer::scratch_bytes(Cpu{}, shape);
  }

  Demand work(const Operands& of, Index flops_per_element) const {
    return {.flops = flops_for(of.inputs[0], flops_per_element),
            .scratch = normalizers_bytes(of.cpu, sets(of.inputs[0])),
            .pieces = !across_samples && of.samples > 1 ? of.samples : 0};
  }
};

struct ChannelNormGradient : Norm {
  static kernels::Terms terms_of(ChannelGroups shape) {
    return {.count = shape.sets, .width = 2 * shape.channels, .work = shape.set_size()};
  }

  OpTraits traits() const {
    return {.name = named(name(), true), .in_place = {{0, 3}}, .can_add = true};
  }
  Demand demand(const Operands& of) const {
    Demand demand = work(of, 12);
    demand.scratch += terms_of(sets(of.inputs[0])).scratch_bytes(of.cpu);
    return demand;
  }
  void run(const Call& call) const {
    const ChannelGroups shape = sets(call.inputs[0]);
    const auto differentiate = [&](Index set, float* term, int thread) {
      const float* mean = call.in(1) + 2 * set * groups;
      const Index at = set * shape.set_size();
      normalizer_for(call, shape, {call.in(2), nullptr, epsilon}, thread)
          .differentiate(call.in(0) + at, mean, mean + groups, call.in(3) + at, call.out() + at,
                         term, term + shape.channels);
    };
    kernels::Scratch scratch = scratch_of(call);
    scratch.take(normalizers_bytes(call.cpu, shape));
    kernels::add_terms(call.cpu, terms_of(shape), std::array{sum_into(call, 1), sum_into(call, 2)},
                       scratch, differentiate);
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
    const ChannelGroups shape = sets(call.inputs[0]);
    split(call.cpu, shape.sets, shape.set_size(), [&](Part part) {
      Normalizer normalizer =
          normalizer_for(call, shape, {call.in(1), call.in(2), epsilon}, part.index);
      for (Index set = part.begin; set < part.end; ++set) {
        float* mean = call.out(1) + 2 * set * groups;
        normalizer.measure(call.in(0) + set * shape.set_size(), mean, mean + groups);
        normalizer.apply(set, call.in(0), mean, mean + groups, call.out(), call.epilogue);
      }
    });
  }
  void gradient(Backward& back) const {
    back.emit({0, 1, 2}, ChannelNormGradient{*this},
              {back.input(0), back.output(1), back.input(1), back.upstream()});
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

}  // namespace snug::ops
