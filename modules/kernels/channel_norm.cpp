module;
#include <algorithm>
#include <cmath>
#include <numeric>

#include "simd/table.hpp"

module snug.kernels;

import :routines;

namespace snug::kernels {
namespace {

/// Normalises one set of pixels after another. Every array here has one entry per channel.
class Normalizer {
 public:
  static Bytes scratch_bytes(const Cpu& cpu, Index channels) {
    return 6 * Scratch::bytes_for(channels) + sum_rows_scratch(cpu, channels);
  }

  Normalizer(const Cpu& cpu, ChannelGroups shape, NormWeights weights, Scratch scratch)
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
      in_runs(pixels, shape_.channels, epilogue, [&](Part run) {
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
    gather_sums(cpu_, partial_, parts, shape_.channels, {total, false}, shape_.channels);
  }

  Cpu cpu_;
  const simd::Table& simd_ = routines(cpu_);
  ChannelGroups shape_;
  NormWeights weights_;
  Index group_size_;
  float *center_, *gain_, *scale_, *shift_, *sums_, *dots_, *partial_;
};

/// Threads share the sets, or the pixels where there is only one set. Returns the number of parts.
template <class Body>
int for_sets(const Cpu& cpu, ChannelGroups shape, NormWeights weights, Scratch scratch, Body body) {
  const Cpu inner = shape.sets == 1 ? cpu : Cpu{1, cpu.isa};
  return split(cpu, shape.sets, shape.pixels * shape.channels, [&](Part part) {
    const Bytes bytes = Normalizer::scratch_bytes(inner, shape.channels);
    Normalizer normalizer(inner, shape, weights, scratch.part(part.index, bytes));
    for (Index set = part.begin; set < part.end; ++set) body(normalizer, set, part.index);
  });
}

}  // namespace

void channel_norm(const Cpu& cpu, ChannelGroups shape, const float* x, NormWeights weights,
                  float* y, float* moments, const Epilogue& epilogue, Scratch scratch) {
  for_sets(cpu, shape, weights, scratch, [&](Normalizer& normalizer, Index set, int /*part*/) {
    const Index at = set * shape.pixels * shape.channels;
    float* mean = moments + 2 * set * shape.groups;
    normalizer.measure(x + at, mean, mean + shape.groups);
    normalizer.apply(set, x, mean, mean + shape.groups, y, epilogue);
  });
}

void channel_norm_with(const Cpu& cpu, ChannelGroups shape, const float* x, const float* mean,
                       const float* variance, NormWeights weights, float* y,
                       const Epilogue& epilogue, Scratch scratch) {
  Normalizer(cpu, shape, weights, scratch).apply(0, x, mean, variance, y, epilogue);
}

void channel_norm_gradient(const Cpu& cpu, ChannelGroups shape, const float* x,
                           const float* moments, NormWeights weights, const float* dy,
                           NormGradients out, Scratch scratch) {
  const Index stride = 2 * shape.channels;
  float* partial = scratch.floats(cpu.threads * stride);  // [threads, 2, channels]
  std::fill_n(partial, cpu.threads * stride, 0.0F);
  const int parts =
      for_sets(cpu, shape, weights, scratch, [&](Normalizer& normalizer, Index set, int part) {
        const Index at = set * shape.pixels * shape.channels;
        const float* mean = moments + 2 * set * shape.groups;
        float* sums = partial + part * stride;
        normalizer.differentiate(x + at, mean, mean + shape.groups, dy + at, out.dx + at, sums,
                                 sums + shape.channels);
      });
  gather_sums(cpu, partial, parts, stride, out.dweight, shape.channels);
  gather_sums(cpu, partial + shape.channels, parts, stride, out.dbias, shape.channels);
}

Bytes channel_norm_scratch(const Cpu& cpu, Index channels) {
  return Scratch::bytes_for(2 * channels * cpu.threads) +
         cpu.threads * Normalizer::scratch_bytes(Cpu{}, channels);
}

}  // namespace snug::kernels
