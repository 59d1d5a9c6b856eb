#pragma once

#include "lanes.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

inline void sgd(SgdStep step, const float* gradient, float* weight, float* velocity, Count n) {
  for_lanes(n, [&](auto at) {
    Vec direction = at.load(gradient) * step.gradient_scale + at.load(weight) * step.weight_decay;
    if (velocity) {
      direction += at.load(velocity) * step.momentum;
      at.store(velocity, direction);
    }
    at.store(weight, at.load(weight) - direction * step.learning_rate);
  });
}

inline void adamw(AdamwStep step, const float* gradient, float* weight, float* mean,
                  float* variance, Count n) {
  for_lanes(n, [&](auto at) {
    const Vec g = at.load(gradient) * step.gradient_scale;
    const Vec m = at.load(mean) + (g - at.load(mean)) * step.beta1_complement;
    const Vec v = at.load(variance) + (g * g - at.load(variance)) * step.beta2_complement;
    const Vec spread = xsimd::sqrt(v) * step.variance_correction + step.epsilon;
    at.store(mean, m);
    at.store(variance, v);
    at.store(weight, at.load(weight) * step.decay_factor - m / spread * step.step_size);
  });
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
