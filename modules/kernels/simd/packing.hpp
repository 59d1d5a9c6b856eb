// Copies of a product's factors, in the order in which its tiles read them.
#pragma once

#include "lanes.hpp"
#include "product.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

/// From a matrix whose rows are contiguous.
inline void pack_rows(Factor b, float scale, float* panels, Count panel_stride) {
  constexpr Count ahead = 4;  // rows; they are too short for the processor to guess
  for (Count k = 0; k < b.rows; ++k) {
    const float* row = b.data + k * b.row_stride;
    for (Count line = 0; line < b.columns; line += line_floats)
      fetch(row + ahead * b.row_stride + line);
    for_lanes(b.columns, [&](auto at) {
      const Count panel = at.offset / panel_columns;
      (at.load(row) * scale)
          .store_unaligned(panels + panel * panel_stride + k * panel_columns +
                           at.offset % panel_columns);
    });
  }
}

/// From one whose columns are, a square at a time.
inline void pack_columns(Factor b, float scale, float* panels, Count panel_stride) {
  constexpr Count side = smaller(lanes, 8);  // xsimd transposes no larger one in registers
  using Line = xsimd::make_sized_batch_t<float, side>;
  for (Count first = 0; first < b.columns || first % lanes != 0; first += side) {
    const float* from = b.data + first * b.column_stride;
    float* to = panels + first / panel_columns * panel_stride + first % panel_columns;
    Count k = 0;
    for (; k + side <= b.rows && first + side <= b.columns; k += side) {
      Registers<side, Line> square;
      unrolled<side>([&](Count i) {
        square.at[i] = Line::load_unaligned(from + i * b.column_stride + k) * scale;
        fetch(from + (side + i) * b.column_stride + k);
      });
      xsimd::transpose(square.at, square.at + side);
      unrolled<side>([&](Count i) { square.at[i].store_unaligned(to + (k + i) * panel_columns); });
    }
    for (; k < b.rows; ++k)
      for (Count i = 0; i < side; ++i)
        to[k * panel_columns + i] =
            first + i < b.columns ? from[i * b.column_stride + k] * scale : 0;
  }
}

inline void pack_panels(Factor b, float scale, float* panels, Count panel_stride) {
  (b.column_stride == 1 ? pack_rows : pack_columns)(b, scale, panels, panel_stride);
}

/// Its columns are contiguous; a factor whose rows are needs no packing.
inline void pack_strips(Factor a, float* space, Count strip_stride) {
  constexpr Count together = 8;  // columns, which fill whole cache lines of a strip
  const Count whole = a.rows / strip_rows;
  for (Count first = 0; first < a.columns; first += together) {
    const Count count = smaller(together, a.columns - first);
    const float* from = a.data + first * a.column_stride;
    float* to = space + first * strip_rows;
    for (Count strip = 0; strip < whole; ++strip, from += strip_rows, to += strip_stride)
      for (Count k = 0; k < count; ++k) {
        __builtin_memcpy(to + k * strip_rows, from + k * a.column_stride,
                         strip_rows * sizeof(float));
        if (strip % 2 == 0) fetch(from + (k + together) * a.column_stride);
      }
    for (Count k = 0; k < count; ++k)
      for (Count i = 0; i < a.rows % strip_rows; ++i)
        to[k * strip_rows + i] = from[k * a.column_stride + i];
  }
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
