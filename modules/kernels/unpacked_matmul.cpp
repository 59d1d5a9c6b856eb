module;
#include <algorithm>
#include <cstddef>

#include "simd/table.hpp"

module snug.kernels;

import :factors;
import :patches;

namespace snug::kernels {
namespace {

void add_product(const Cpu& cpu, const Matrix& a, const Matrix& b, const Matrix& c) {
  routines(cpu).unpacked_product(
      {a.rows, a.row(0), a.row_stride, factor(b), c.row(0), c.row_stride});
}

/// A single row uses each weight once, so patches are not worth storing. It cuts the depth as they
/// do, for the same bits. Returns how many columns it could take.
Index add_row_product(const Cpu& cpu, const Matrix& a, const Matrix& b, const Matrix& c) {
  constexpr Index block = quantized_block_length;
  constexpr Index most_depth = patch_floats / simd::dot_columns;
  if (a.rows > 1 || b.skipped > 0 || b.rows % block != 0 || b.column_stride % block != 0) return 0;
  const auto dot = dequantizer_of(cpu, b.dtype).dot;
  const Index stride = b.column_stride / block;
  Index done = 0;
  for (; done + simd::dot_columns <= b.columns; done += simd::dot_columns)
    for (Index k = 0; k < b.rows; k += most_depth) {
      const Index depth = std::min(most_depth, b.rows - k);
      const Matrix runs = b.row_range(k, depth).column_range(done, simd::dot_columns);
      dot({runs.data, depth / block, 2 * simd::dot_columns * stride}, stride, a.row(0) + k,
          c.row(0) + done);
    }
  return done;
}

void add_quantized_product(const Cpu& cpu, const Matrix& a, const Matrix& b, const Matrix& c) {
  const Index done = add_row_product(cpu, a, b, c);
  for_patches(cpu, b.column_range(done, b.columns - done), simd::dot_columns,
              [&](const Matrix& patch, Index row, Index column) {
                add_product(cpu, a.column_range(row, patch.rows), patch,
                            c.column_range(done + column, patch.columns));
              });
}

}  // namespace

void unpacked_matmul(const Cpu& cpu, const Matrix& a, const Matrix& b, const Matrix& c,
                     const MatmulOptions& options) {
  constexpr Index unit = simd::widest_vector;  // so that no two threads write to one cache line
  split(cpu, divide_up(c.columns, unit), unit * a.rows * a.columns, [&](Part part) {
    const Index first = part.begin * unit;
    const Index count = std::min(part.end * unit, c.columns) - first;
    for (Index row = 0; row < c.rows && !options.add; ++row)
      if (options.bias)
        std::copy_n(options.bias + row * options.bias_stride + first, count, c.row(row) + first);
      else
        std::fill_n(c.row(row) + first, count, 0.0F);
    const auto add = is_quantized(b.dtype) ? add_quantized_product : add_product;
    add(cpu, a, b.column_range(first, count), c.column_range(first, count));
    for (Index row = 0; row < c.rows; ++row)
      apply(cpu, options.epilogue, c.row(row) + first,
            row * c.row_stride + options.first_column + first, count);
  });
}

}  // namespace snug::kernels
