// Winograd's F(2, 3) and F(4, 3) along one line (Lavin and Gray, 2016). The filters' gradient takes
// the transposes of two of their rules.
#pragma once

#include "lanes.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

/// At the points 0, 1, -1 and infinity.
struct TwoOutputs {
  static constexpr Count side = 2;  ///< of a tile of outputs
  static constexpr Count span = 4;  ///< of its window

  [[gnu::always_inline]] static Registers<4> window(Registers<4> line) {
    const auto [a, b, c, d] = line.at;
    return {{a - c, b + c, c - b, b - d}};
  }
  [[gnu::always_inline]] static Registers<4> filter(Registers<3> line) {
    const auto [a, b, c] = line.at;
    return {{a, 0.5F * (a + c + b), 0.5F * (a + c - b), c}};
  }
  [[gnu::always_inline]] static Registers<2> output(Registers<4> line) {
    const auto [a, b, c, d] = line.at;
    return {{a + b + c, b - c - d}};
  }
  [[gnu::always_inline]] static Registers<4> output_transposed(Registers<2> line) {
    const auto [a, b] = line.at;
    return {{a, a + b, a - b, -b}};
  }
  [[gnu::always_inline]] static Registers<3> filter_transposed(Registers<4> line) {
    const auto [a, b, c, d] = line.at;
    return {{a + 0.5F * (b + c), 0.5F * (b - c), d + 0.5F * (b + c)}};
  }
};

/// At 0, p, -p, q, -q and infinity. These p and q have exact powers, and give half the rounding
/// error of the usual 1 and 2. Each pair of points shares an even part and an odd one.
struct FourOutputs {
  static constexpr Count side = 4;
  static constexpr Count span = 6;
  static constexpr float p = 0.625F, q = 1.5F;
  static constexpr float pp = p * p, qq = q * q;
  /// The denominators of Lagrange's polynomials, inverted.
  static constexpr float at_0 = 1 / (pp * qq);
  static constexpr float at_p = 1 / (2 * pp * (pp - qq)), at_q = 1 / (2 * qq * (qq - pp));

  /// y + factor x
  static Vec plus(Vec y, float factor, Vec x) { return xsimd::fma(Vec(factor), x, y); }

  [[gnu::always_inline]] static Registers<6> window(Registers<6> line) {
    const auto [a, b, c, d, e, f] = line.at;
    const Vec even_p = plus(e, -qq, c);
    const Vec even_q = plus(e, -pp, c);
    const Vec odd_p = plus(d, -qq, b);
    const Vec odd_q = plus(d, -pp, b);
    return {{plus(even_p, -pp, plus(c, -qq, a)), plus(even_p, p, odd_p), plus(even_p, -p, odd_p),
             plus(even_q, q, odd_q), plus(even_q, -q, odd_q), plus(plus(f, -qq, d), -pp, odd_p)}};
  }
  [[gnu::always_inline]] static Registers<6> filter(Registers<3> line) {
    const auto [a, b, c] = line.at;
    const Vec even_p = at_p * plus(a, pp, c);
    const Vec even_q = at_q * plus(a, qq, c);
    return {{at_0 * a, plus(even_p, at_p * p, b), plus(even_p, -at_p * p, b),
             plus(even_q, at_q * q, b), plus(even_q, -at_q * q, b), c}};
  }
  [[gnu::always_inline]] static Registers<4> output(Registers<6> line) {
    const auto [a, b, c, d, e, f] = line.at;
    return {{a + (b + c) + (d + e), plus(p * (b - c), q, d - e), plus(pp * (b + c), qq, d + e),
             plus(plus(f, p * pp, b - c), q * qq, d - e)}};
  }
  [[gnu::always_inline]] static Registers<6> output_transposed(Registers<4> line) {
    const auto [a, b, c, d] = line.at;
    const Vec even_p = plus(a, pp, c);
    const Vec even_q = plus(a, qq, c);
    const Vec odd_p = plus(b, pp, d);
    const Vec odd_q = plus(b, qq, d);
    return {{a, plus(even_p, p, odd_p), plus(even_p, -p, odd_p), plus(even_q, q, odd_q),
             plus(even_q, -q, odd_q), d}};
  }
  [[gnu::always_inline]] static Registers<3> filter_transposed(Registers<6> line) {
    const auto [a, b, c, d, e, f] = line.at;
    return {{plus(plus(at_0 * a, at_p, b + c), at_q, d + e),
             plus(at_p * p * (b - c), at_q * q, d - e),
             plus(plus(f, at_p * pp, b + c), at_q * qq, d + e)}};
  }
};

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
