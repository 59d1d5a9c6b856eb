// From matrices to what the vector routines multiply.
module;
#include <cstddef>
#include <initializer_list>
#include <iterator>

#include "simd/table.hpp"

module snug.kernels:factors;

import snug.core;
import :matrix;
import :memory;

namespace snug::kernels {

inline simd::Factor factor(const Matrix& of) {
  return {of.data, of.dtype == DType::BF16, of.rows, of.columns, of.row_stride, of.column_stride};
}

inline simd::Region region_of(const Matrix& of) {
  if (of.column_stride != 1) return region_of(of.transposed());
  const Bytes size = size_of(of.dtype);
  return {of.data, of.rows, of.columns * size, of.row_stride * size};
}

/// An odd number of cache lines, so that a column of such rows spreads over the cache's sets.
inline Index odd_lines(Index floats) {
  return (divide_up(floats, simd::widest_vector) | 1) * simd::widest_vector;
}

/// A Multiplier's routines, and the sizes of its packed factors in words.
struct Products : simd::Multiplier {
  Index words(Index depth) const { return align_up(depth, depth_unit) / per_word; }

  Index row_words(Index depth) const { return odd_lines(words(depth)); }
  Index strips_words(Index rows, Index depth) const {
    return align_up(rows, strip_rows) * row_words(depth);
  }
  /// A panel has a spare row, so that each starts in another set of the cache.
  Index panels_words(Index depth, Index columns) const {
    return (words(depth) + 1) * align_up(columns, simd::widest_panel);
  }
  simd::Panels panels_at(const float* space, Index depth) const {
    return {space, (words(depth) + 1) * panel_columns, panel_columns};
  }
  /// The rest of `b`, from the start of a unit of depth and of a panel.
  simd::Panels from(simd::Panels b, Index row, Index column) const {
    b.data += row / per_word * b.depth_stride + column / panel_columns * b.panel_stride;
    return b;
  }

  simd::Panels pack_right(const Matrix& b, float* space) const {
    const simd::Panels panels = panels_at(space, b.rows);
    pack_panels(factor(b), space, panels.panel_stride);
    return panels;
  }
  simd::Strips pack_left(const Matrix& a, float* space) const {
    return pack_strips(factor(a), space, row_words(a.columns));
  }

  /// Whether a left factor already consists of words. Pairs are read a whole tile at a time.
  bool reads_in_place(const Matrix& a) const {
    if (per_word == 1) return a.dtype == DType::F32;
    return a.dtype == DType::BF16 && a.column_stride == 1 && a.row_stride % per_word == 0 &&
           a.rows % strip_rows == 0 && a.columns % depth_unit == 0;
  }
  simd::Strips in_place(const Matrix& a) const {
    return {a.row(0), a.row_stride / per_word, a.column_stride};
  }

  /// c = a b on this thread, plus what c held if `add`. It takes as many of b's rows and columns as
  /// a and c have. `space` is for an a that must be packed.
  void multiply(const Matrix& a, simd::Panels b, const Matrix& c, bool add = false,
                float* space = nullptr, std::initializer_list<simd::Region> ahead = {}) const {
    product({.rows = c.rows,
             .columns = c.columns,
             .depth = words(a.columns),
             .a = reads_in_place(a) ? in_place(a) : pack_left(a, space),
             .b = b,
             .c = c.row(0),
             .c_stride = c.row_stride,
             .start = add ? c.row(0) : nullptr,
             .start_stride = c.row_stride,
             .ahead = {ahead.begin(), std::ssize(ahead)}});
  }
};

}  // namespace snug::kernels
