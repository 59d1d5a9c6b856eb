module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>

#include "simd/table.hpp"

module snug.kernels;

import :routines;

namespace snug::kernels {

void sgd(const Cpu& cpu, const Sgd& options, Update update, const float* gradient, float* weight,
         float* velocity, Index n) {
  const simd::SgdStep step{.gradient_scale = static_cast<float>(update.gradient_scale),
                           .learning_rate = static_cast<float>(update.learning_rate),
                           .weight_decay = static_cast<float>(options.weight_decay),
                           .momentum = static_cast<float>(options.momentum)};
  split(cpu, n, 1, [&](Part part) {
    const Index at = part.begin;
    routines(cpu).sgd(step, gradient + at, weight + at, velocity ? velocity + at : nullptr,
                      part.size());
  });
}

void adamw(const Cpu& cpu, const Adamw& options, Update update, const float* gradient,
           float* weight, float* mean, float* variance, Index n) {
  const auto unbiased = [&](double beta) { return 1 / (1 - std::pow(beta, update.number)); };
  const simd::AdamwStep step{
      .gradient_scale = static_cast<float>(update.gradient_scale),
      .decay_factor = static_cast<float>(1 - update.learning_rate * options.weight_decay),
      .step_size = static_cast<float>(update.learning_rate * unbiased(options.beta1)),
      .variance_correction = static_cast<float>(std::sqrt(unbiased(options.beta2))),
      .epsilon = static_cast<float>(options.epsilon),
      .beta1_complement = static_cast<float>(1 - options.beta1),
      .beta2_complement = static_cast<float>(1 - options.beta2)};
  split(cpu, n, 1, [&](Part part) {
    const Index at = part.begin;
    routines(cpu).adamw(step, gradient + at, weight + at, mean + at, variance + at, part.size());
  });
}

double sum_squares(const Cpu& cpu, const float* x, Index n, Scratch scratch) {
  constexpr Index block = 4096;  // as many as a float can sum without losing much
  auto* partial = reinterpret_cast<double*>(scratch.take(sum_squares_scratch(cpu)).data());
  const int parts = split(cpu, n, 1, [&](Part part) {
    double sum = 0;
    for (Index at = part.begin; at < part.end; at += block)
      sum += routines(cpu).dot(x + at, x + at, std::min(block, part.end - at));
    partial[part.index] = sum;
  });
  return std::accumulate(partial, partial + parts, 0.0);
}

Bytes sum_squares_scratch(const Cpu& cpu) { return align_up(cpu.threads * Bytes{sizeof(double)}); }

}  // namespace snug::kernels
