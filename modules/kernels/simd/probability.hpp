#pragma once

#include "exponential.hpp"
#include "lanes.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

inline float maximum(const float* x, Count n) {
  Vec most(x[0]);
  for_lanes(n, [&](auto at) { most = xsimd::max(most, at.or_else(at.load(x), x[0])); });
  return xsimd::reduce_max(most);
}

inline float sum_exp(const float* x, float shift, Count n) {
  return sum_lanes(n, [&](auto at) { return exponential(at.load(x) - shift); });
}

inline float exponentiate(const float* x, float shift, float* y, Count n) {
  return sum_lanes(n, [&](auto at) {
    const Vec weight = exponential(at.load(x) - shift);
    at.store(y, weight);
    return weight;
  });
}

inline float softmax(const float* x, float* p, Count n) {
  const float most = maximum(x, n);
  const float sum = exponentiate(x, most, p, n);
  const float scale = 1 / sum;
  for_lanes(n, [&](auto at) { at.store(p, at.load(p) * scale); });
  return most + __builtin_logf(sum);
}

/// Puts minus infinity after the first `visible` of `n`.
inline void mask(float* x, Count visible, Count n) {
  for (Whole at{visible / lanes * lanes}; at.offset < n; at.offset += lanes) {
    const Tail seen{at.offset, visible > at.offset ? visible - at.offset : 0};
    at.store(x, seen.or_else(at.load(x), -__builtin_inff()));
  }
}

inline float masked_softmax(ScoreRow row) {
  const auto [x, scale, visible, n] = row;
  mask(x, visible, n);
  Vec largest = Vec::load_unaligned(x);
  for (Whole at{lanes}; at.offset < n; at.offset += lanes)
    largest = xsimd::max(largest, at.load(x));
  const float most = xsimd::reduce_max(largest);
  Vec sums(0);
  for (Whole at{0}; at.offset < n; at.offset += lanes) {
    const Vec weight = exponential((at.load(x) - most) * scale);
    at.store(x, weight);
    sums += weight;
  }
  const float sum = xsimd::reduce_add(sums);
  const float share = 1 / sum;
  for (Whole at{0}; at.offset < n; at.offset += lanes) at.store(x, at.load(x) * share);
  return most * scale + __builtin_logf(sum);
}

inline void masked_softmax_gradient(ScoreRow row, float log_sum, float expected, float* dx) {
  const auto [x, scale, visible, n] = row;
  mask(x, visible, n);
  for (Whole at{0}; at.offset < n; at.offset += lanes) {
    const Vec weight = exponential(xsimd::fms(at.load(x), Vec(scale), Vec(log_sum)));
    at.store(x, weight);
    at.store(dx, weight * scale * (at.load(dx) - expected));
  }
}

inline float squared_error(const float* x, const float* target, Count n) {
  return sum_lanes(n, [&](auto at) {
    const Vec error = at.load(x) - at.load(target);
    return error * error;
  });
}

inline void squared_error_gradient(const float* x, const float* target, float* dx, Count n) {
  for_lanes(n, [&](auto at) { at.store(dx, 2 * (at.load(x) - at.load(target))); });
}

inline float logistic_loss(const float* x, const float* target, Count n) {
  return sum_lanes(n, [&](auto at) {
    const Vec logit = at.load(x);
    const Vec softplus = xsimd::max(logit, Vec(0)) + xsimd::log1p(exponential(-xsimd::abs(logit)));
    return softplus - logit * at.load(target);
  });
}

inline void logistic_loss_gradient(const float* x, const float* target, float* dx, Count n) {
  for_lanes(n, [&](auto at) { at.store(dx, logistic(at.load(x)) - at.load(target)); });
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
