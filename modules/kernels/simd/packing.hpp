// Copies of a product's factors as floats, in the order in which its tiles read them.
#pragma once

#include "elementwise.hpp"
#include "lanes.hpp"
#include "product.hpp"
#include "sparse_product.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

/// From a matrix whose rows are contiguous.
template <class T>
void pack_rows(const T* data, Factor b, float* panels, Count panel_stride) {
  constexpr Count ahead = 4;  // rows; they are too short for the processor to guess
  for (Count k = 0; k < b.rows; ++k) {
    const T* row = data + k * b.row_stride;
    for (Count line = 0; line < b.columns; line += line_floats * sizeof(float) / sizeof(T))
      fetch(row + ahead * b.row_stride + line);
    for_lanes(b.columns, [&](auto at) {
      const Count panel = at.offset / panel_columns;
      at.load(row).store_unaligned(panels + panel * panel_stride + k * panel_columns +
                                   at.offset % panel_columns);
    });
  }
}

/// From one whose columns are, a square at a time.
template <class T>
void pack_columns(const T* data, Factor b, float* panels, Count panel_stride) {
  constexpr Count side = lanes;
  for (Count first = 0; first < b.columns; first += side) {
    const T* from = data + first * b.column_stride;
    float* to = panels + first / panel_columns * panel_stride + first % panel_columns;
    Count k = 0;
    for (; k + side <= b.rows && first + side <= b.columns; k += side) {
      Registers<side> square;
      unrolled<side>([&](Count i) {
        square.at[i] = Conversion<side>::load(from + i * b.column_stride + k);
        fetch(from + (side + i) * b.column_stride + k);
      });
      transpose(square);
      unrolled<side>([&](Count i) { square.at[i].store_unaligned(to + (k + i) * panel_columns); });
    }
    for (; k < b.rows; ++k)
      for (Count i = 0; i < side; ++i)
        to[k * panel_columns + i] =
            first + i < b.columns ? load_first<side>(from + i * b.column_stride + k, 1).get(0) : 0;
  }
}

template <class Wide>
void pack_panels(Factor b, float* panels, Count panel_stride) {
  with_elements<Wide>(b, [&](const auto* data) {
    if (b.column_stride == 1)
      pack_rows(data, b, panels, panel_stride);
    else
      pack_columns(data, b, panels, panel_stride);
  });
}

/// From a matrix whose columns are contiguous, a square at a time. At an edge, the last square
/// overlaps the one before.
template <class T>
void transpose_rows(const T* data, Factor a, float* space, Count row_words) {
  constexpr Count side = lanes;
  if (a.rows < side || a.columns < side) {
    for (Count k = 0; k < a.columns; ++k)
      for (Count row = 0; row < a.rows; ++row)
        space[row * row_words + k] = load_first<side>(data + k * a.column_stride + row, 1).get(0);
    return;
  }
  for (Count k = 0; k < a.columns; k += side)
    for (Count row = 0; row < a.rows; row += side) {
      const Count top = smaller(row, a.rows - side);
      const Count left = smaller(k, a.columns - side);
      const T* from = data + left * a.column_stride + top;
      Registers<side> square;
      unrolled<side>([&](Count i) {
        square.at[i] = Conversion<side>::load(from + i * a.column_stride);
        if (row % line_floats == 0) fetch(from + (side + i) * a.column_stride);
      });
      transpose(square);
      unrolled<side>(
          [&](Count i) { square.at[i].store_unaligned(space + (top + i) * row_words + left); });
    }
}

template <class Wide>
Strips pack_strips(Factor a, float* space, Count row_words) {
  with_elements<Wide>(a, [&](const auto* data) {
    if (a.column_stride != 1) return transpose_rows(data, a, space, row_words);
    for (Count row = 0; row < a.rows; ++row)
      convert(data + row * a.row_stride, space + row * row_words, a.columns);
  });
  return {space, row_words, 1};
}

template <class Wide>
inline constexpr Multiplier float_multiplier{.strip_rows = strip_rows,
                                             .panel_columns = panel_columns,
                                             .per_word = 1,
                                             .depth_unit = 1,
                                             .block_depth = lanes == 16 ? 384 : 768,
                                             .block_columns = 6 * panel_columns,
                                             .pack_panels = pack_panels<Wide>,
                                             .pack_strips = pack_strips<Wide>,
                                             .product = product,
                                             .sparse_product = sparse_product,
                                             .sparse_columns = sparse_columns};

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
