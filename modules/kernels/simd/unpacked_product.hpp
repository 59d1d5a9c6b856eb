// Products with few rows, whose time is that of reading b from memory. Packing would read it twice.
#pragma once

#include "elementwise.hpp"
#include "lanes.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

inline constexpr Count dot_rows = lanes == 16 ? 5 : 3;

/// The dot products of some rows of a with some contiguous columns of b.
template <Count Rows, Count Columns, class T>
void dot_tile(const UnpackedProduct& p, const T* b, Count row, Count column) {
  const float* a = p.a + row * p.a_stride;
  const Count stride = p.b.column_stride;
  Registers<Rows * Columns> sums;
  unrolled<Rows * Columns>([&](Count i) { sums.at[i] = Vec(0); });
  for_lanes(p.b.rows, [&](auto at) {
    Registers<Rows> left;
    unrolled<Rows>([&](Count i) { left.at[i] = at.load(a + i * p.a_stride); });
    unrolled<Columns>([&](Count j) {
      if constexpr (Rows == 1) fetch(b + (j + 2 * Columns) * stride + at.offset);
      const Vec right = at.load(b + j * stride);
      unrolled<Rows>([&](Count i) {
        sums.at[i * Columns + j] = xsimd::fma(left.at[i], right, sums.at[i * Columns + j]);
      });
    });
  });
  float* c = p.c + row * p.c_stride + column;
  unrolled<Rows * Columns>(
      [&](Count i) { c[i / Columns * p.c_stride + i % Columns] += xsimd::reduce_add(sums.at[i]); });
}

template <Count Columns, class T>
[[gnu::noinline]] void dot_columns_at(const UnpackedProduct& p, const T* b, Count column) {
  Count row = 0;
  for (; row + dot_rows <= p.rows; row += dot_rows) dot_tile<dot_rows, Columns>(p, b, row, column);
  for (; row < p.rows; ++row) dot_tile<1, Columns>(p, b, row, column);
}

/// For the many rows of a prompt, columns of bf16 are widened once, if they fit the first cache.
template <class T>
void dot_four_columns(const UnpackedProduct& p, const T* b, Count column) {
  constexpr Count most_depth = 1536;
  if (!Converted<T> || p.rows < 4 * dot_rows || p.b.rows > most_depth) {
    dot_columns_at<dot_columns>(p, b, column);
    return;
  }
  alignas(64) Registers<dot_columns * most_depth, float> wide;
  UnpackedProduct widened = p;
  widened.b.column_stride = p.b.rows;
  for (Count j = 0; j < dot_columns; ++j)
    convert(b + j * p.b.column_stride, wide.at + j * p.b.rows, p.b.rows);
  dot_columns_at<dot_columns>(widened, wide.at, column);
}

/// Adds some contiguous rows of b, from row `k` on, to each row of c.
template <Count Depth, class T>
void add_rows(const UnpackedProduct& p, const T* b, Count k) {
  const Count stride = p.b.row_stride;
  b += k * stride;
  for (Count row = 0; row < p.rows; ++row) {
    Registers<Depth> left;
    unrolled<Depth>([&](Count i) { left.at[i] = Vec(p.a[row * p.a_stride + k + i]); });
    float* c = p.c + row * p.c_stride;
    for_lanes(p.b.columns, [&](auto at) {
      Vec sum = at.load(c);
      unrolled<Depth>([&](Count i) {
        fetch(b + (i + Depth) * stride + at.offset);
        sum = xsimd::fma(left.at[i], at.load(b + i * stride), sum);
      });
      at.store(c, sum + 0.0F);  // -0 becomes 0, as with packing
    });
  }
}

inline void unpacked_product(const UnpackedProduct& p) {
  with_elements(p.b, [&](const auto* b) {
    Count done = 0;
    if (p.b.column_stride == 1) {
      for (; done + 4 <= p.b.rows; done += 4) add_rows<4>(p, b, done);
      for (; done < p.b.rows; ++done) add_rows<1>(p, b, done);
    } else {
      for (; done + dot_columns <= p.b.columns; done += dot_columns)
        dot_four_columns(p, b + done * p.b.column_stride, done);
      for (; done < p.b.columns; ++done) dot_columns_at<1>(p, b + done * p.b.column_stride, done);
    }
  });
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
