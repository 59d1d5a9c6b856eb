module;
#include <algorithm>
#include <cstddef>

#include "simd/table.hpp"

module snug.kernels;

import :factors;
import :patches;

namespace snug::kernels {

void unpacked_matmul(const Cpu& cpu, const Matrix& a, const Matrix& b, const Matrix& c,
                     const MatmulOptions& options) {
  constexpr Index unit = simd::widest_vector;  // so that no two threads write to one cache line
  constexpr Index lines_at_once = 4;           // as the routine takes them
  split(cpu, divide_up(c.columns, unit), unit * a.rows * a.columns, [&](Part part) {
    const Index first = part.begin * unit;
    const Index count = std::min(part.end * unit, c.columns) - first;
    for (Index row = 0; row < c.rows && !options.add; ++row)
      if (options.bias)
        std::copy_n(options.bias + row * options.bias_stride + first, count, c.row(row) + first);
      else
        std::fill_n(c.row(row) + first, count, 0.0F);
    const auto add_product = [&](const Matrix& piece, Index depth, Index column) {
      routines(cpu).unpacked_product({a.rows, a.row(0) + depth, a.row_stride, factor(piece),
                                      c.row(0) + first + column, c.row_stride});
    };
    if (is_quantized(b.dtype))
      for_patches(cpu, b.column_range(first, count), lines_at_once, add_product);
    else
      add_product(b.column_range(first, count), 0, 0);
    for (Index row = 0; row < c.rows; ++row)
      apply(cpu, options.epilogue, c.row(row) + first,
            row * c.row_stride + options.first_column + first, count);
  });
}

}  // namespace snug::kernels
