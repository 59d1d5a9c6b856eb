#pragma once

#include <numbers>

#include "lanes.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

/// e^x, to within 3 parts in 10^7. It is 0 below -87.4, and infinite above 88.4.
inline Vec exponential(Vec x) {
  x = xsimd::select(x < Vec(-88), Vec(-88), x);  // not max and min, which would hide a NaN
  x = xsimd::select(x > Vec(89), Vec(89), x);
  // x = n ln 2 + r. This sum rounds n, and leaves it in the low bits with an exponent's bias.
  constexpr float rounder = 0x1.8p23F + 127;
  const Vec biased = xsimd::fma(x, Vec(std::numbers::log2e_v<float>), Vec(rounder));
  const Vec n = biased - rounder;
  constexpr float coarse = 22713.0F / 32768;  // ln 2 to so few bits that its product is exact
  constexpr auto fine = static_cast<float>(std::numbers::ln2 - coarse);
  const Vec r = xsimd::fnma(n, Vec(fine), xsimd::fnma(n, Vec(coarse), x));
  Vec series(0.008312501F);  // a minimax fit for |r| <= ln 2 / 2
  series = xsimd::fma(series, r, Vec(0.04189033F));
  series = xsimd::fma(series, r, Vec(0.16667116F));
  series = xsimd::fma(series, r, Vec(0.4999923F));
  series = xsimd::fma(xsimd::fma(series, r, Vec(1)), r, Vec(1));
  return series * xsimd::bitwise_cast<float>(xsimd::bitwise_cast<std::uint32_t>(biased) << 23);
}

inline Vec logistic(Vec x) { return 1 / (1 + exponential(-x)); }

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
