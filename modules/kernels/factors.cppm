// From matrices to what the vector routines multiply.
module;
#include "simd/table.hpp"

module snug.kernels:factors;

import snug.core;
import :matmul;

namespace snug::kernels {

inline simd::Factor factor(Matrix<const float> matrix) {
  return {matrix.data, matrix.rows, matrix.columns, matrix.row_stride, matrix.column_stride};
}

/// A left factor where it lies.
inline simd::Strips strips(Matrix<const float> a) {
  return {a.data, simd::strip_rows * a.row_stride, a.row_stride, a.column_stride};
}

/// The floats that packing needs. Some are spare, so that pieces start in different cache sets.
inline Index panel_floats(Index rows, Index columns) {
  return (rows + 1) * align_up(columns, simd::widest_panel);
}
inline Index strip_floats(Index rows, Index columns) {
  return divide_up(rows, simd::strip_rows) * simd::strip_rows * (columns + 8);
}

/// Where the panels of a right factor with `rows` go. Each is one row longer than it need be.
inline simd::Panels panels_at(const simd::Table& simd, const float* space, Index rows) {
  return {space, (rows + 1) * simd.panel_columns, simd.panel_columns};
}

inline simd::Panels pack_panels(const simd::Table& simd, Matrix<const float> b, float scale,
                                float* space) {
  const simd::Panels panels = panels_at(simd, space, b.rows);
  simd.pack_panels(factor(b), scale, space, panels.panel_stride);
  return panels;
}

/// c = a b, plus what c held if `add`. It takes as many of b's rows and columns as a and c have.
inline void multiply(const simd::Table& simd, Matrix<const float> a, simd::Panels b,
                     Matrix<float> c, bool add = false) {
  simd.product({c.rows, c.columns, a.columns, strips(a), b, c.data, c.row_stride,
                add ? c.data : nullptr, c.row_stride});
}

}  // namespace snug::kernels
