#pragma once

#include "lanes.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

/// Sums `term(at, offset of the row)` down each column. Blocks of rows keep the rounding error
/// small, and wide ones are short, since such rows share the sets of the cache.
template <class Term>
void add_down_columns(Rows x, float* sums, Term term) {
  const Count block = x.width <= 128 ? 64 : 8;
  for (Count first = 0; first < x.count; first += block) {
    const Count end = smaller(first + block, x.count) * x.width;
    for_lanes(x.width, [&](auto at) {
      Vec even(0);
      Vec odd(0);
      Count row = first * x.width;
      for (; row + 3 * x.width < end; row += 4 * x.width) {
        even += term(at, row) + term(at, row + x.width);
        odd += term(at, row + 2 * x.width) + term(at, row + 3 * x.width);
      }
      for (; row < end; row += x.width) even += term(at, row);
      at.store(sums, at.load(sums) + (even + odd));
    });
  }
}

inline void column_sums(Rows x, float* sums) {
  add_down_columns(x, sums, [&](auto at, Count row) { return at.load(x.data + row); });
}

inline void column_squares(Rows x, const float* center, float* sums) {
  add_down_columns(x, sums, [&](auto at, Count row) {
    const Vec deviation = at.load(x.data + row) - at.load(center);
    return deviation * deviation;
  });
}

inline void column_dots(Rows x, const float* center, const float* dy, float* sums) {
  add_down_columns(x, sums, [&](auto at, Count row) {
    return at.load(dy + row) * (at.load(x.data + row) - at.load(center));
  });
}

inline void column_affine(Rows x, const float* center, const float* scale, const float* shift,
                          float* y) {
  for (Count row = 0; row < x.count * x.width; row += x.width)
    for_lanes(x.width, [&](auto at) {
      const Vec deviation = at.load(x.data + row) - at.load(center);
      at.store(y + row, xsimd::fma(deviation, at.load(scale), at.load(shift)));
    });
}

inline void column_affine_gradient(Rows x, const float* center, const float* scale,
                                   const float* shift, const float* gain, const float* dy,
                                   float* dx) {
  for (Count row = 0; row < x.count * x.width; row += x.width)
    for_lanes(x.width, [&](auto at) {
      const Vec deviation = at.load(x.data + row) - at.load(center);
      const Vec indirect = xsimd::fma(deviation, at.load(scale), at.load(shift));
      at.store(dx + row, xsimd::fma(at.load(dy + row), at.load(gain), indirect));
    });
}

/// One row as it is read: shifted to mean 0 if `centered`, and scaled to a mean square of 1.
struct Standardized {
  const float* x;
  float mean = 0;
  float scale = 0;

  Standardized(const float* row, Count n, float epsilon, bool centered) : x(row) {
    if (centered)
      mean = sum_lanes(n, [&](auto at) { return at.load(row); }) / static_cast<float>(n);
    const float squares = sum_lanes(n, [&](auto at) {
      const Vec deviation = at.load(x) - mean;
      return deviation * deviation;
    });
    scale = 1 / __builtin_sqrtf(squares / static_cast<float>(n) + epsilon);
  }

  Vec operator()(auto at) const { return (at.load(x) - mean) * scale; }
};

inline void layer_norm(Rows x, Norm norm, const float* bias, float* y) {
  for (Count row = 0; row < x.count * x.width; row += x.width) {
    const Standardized unit(x.data + row, x.width, norm.epsilon, bias != nullptr);
    for_lanes(x.width, [&](auto at) {
      const Vec weight = at.load(norm.weight) + norm.offset;
      at.store(y + row, xsimd::fma(unit(at), weight, bias ? at.load(bias) : Vec(0)));
    });
  }
}

inline void layer_norm_gradient(Rows x, Norm norm, const float* dy, float* dx, float* dweight,
                                float* dbias) {
  const auto width = static_cast<float>(x.width);
  for (Count row = 0; row < x.count * x.width; row += x.width) {
    const Standardized unit(x.data + row, x.width, norm.epsilon, dbias != nullptr);
    const auto dunit = [&](auto at) {
      return at.load(dy + row) * (at.load(norm.weight) + norm.offset);
    };
    const float mean = dbias ? sum_lanes(x.width, dunit) / width : 0;
    const float slope = sum_lanes(x.width, [&](auto at) { return dunit(at) * unit(at); }) / width;
    for_lanes(x.width, [&](auto at) {
      at.store(dweight, xsimd::fma(at.load(dy + row), unit(at), at.load(dweight)));
      if (dbias) at.store(dbias, at.load(dy + row) + at.load(dbias));
      at.store(dx + row, (dunit(at) - mean - unit(at) * slope) * unit.scale);
    });
  }
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
