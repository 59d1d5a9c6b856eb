// Copies of a product's factors as floats, in the order in which its tiles read them.
#pragma once

#include "elementwise.hpp"
#include "lanes.hpp"
#include "product.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

using SquareRow = Conversion<square_side>;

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
  constexpr Count side = square_side;
  for (Count first = 0; first < b.columns || first % lanes != 0; first += side) {
    const T* from = data + first * b.column_stride;
    float* to = panels + first / panel_columns * panel_stride + first % panel_columns;
    Count k = 0;
    for (; k + side <= b.rows && first + side <= b.columns; k += side) {
      Registers<side, SquareRow::Batch> square;
      unrolled<side>([&](Count i) {
        square.at[i] = SquareRow::load(from + i * b.column_stride + k);
        fetch(from + (side + i) * b.column_stride + k);
      });
      xsimd::transpose(square.at, square.at + side);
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

/// From a matrix whose columns are contiguous. It moves eight floats for a strip's six, and the
/// next column writes over the other two.
template <class T>
void interleave_rows(const T* data, Factor a, float* space, Count strip_stride) {
  constexpr Count moved = 8;
  constexpr Count together = 8;  // columns, which fill whole cache lines of a strip
  for (Count first = 0; first < a.columns; first += together) {
    const Count count = smaller(together, a.columns - first);
    float* to = space + first * strip_rows;
    for (Count row = 0; row < a.rows; row += strip_rows, to += strip_stride) {
      const T* from = data + first * a.column_stride + row;
      const Count left = a.rows - row;
      for (Count k = 0; k < count; ++k, from += a.column_stride) {
        for (Count i = 0; i < moved && (left >= moved || i < left); i += square_side)
          SquareRow::store(to + k * strip_rows + i,
                           left >= moved
                               ? SquareRow::load(from + i)
                               : load_first<square_side>(from + i, smaller(left - i, square_side)));
        fetch(from + together * a.column_stride);
      }
    }
  }
}

template <class Wide>
Strips pack_strips(Factor a, float* space, Count row_words) {
  const Count strip_stride = strip_rows * row_words;
  return with_elements<Wide>(a, [&](const auto* data) -> Strips {
    if (a.column_stride != 1) {
      interleave_rows(data, a, space, strip_stride);
      return {space, strip_stride, 1, strip_rows};
    }
    for (Count row = 0; row < a.rows; ++row)
      convert(data + row * a.row_stride, space + row * row_words, a.columns);
    return {space, strip_stride, row_words, 1};
  });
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
                                             .product = product};

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
