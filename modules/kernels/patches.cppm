// A quantised right factor is decoded a patch at a time, into floats that stay in the first cache.
// Every arithmetic then packs or multiplies those as it would any others.
module;
#include <algorithm>
#include <array>
#include <cstddef>

#include "simd/table.hpp"

module snug.kernels:patches;

import snug.core;
import :matrix;
import :routines;

namespace snug::kernels {

inline constexpr Index patch_floats = simd::widest_panel * simd::widest_panel;

inline const simd::Dequantizer& dequantizer_of(const Cpu& cpu, DType dtype) {
  return dtype == DType::Q8 ? routines(cpu).q8 : routines(cpu).q4;
}

/// Calls `take(patch, row, column)` for each patch of `b`, with where it starts. A patch has at
/// most `lines` of the rows or columns, whichever are contiguous, and those are cut at multiples
/// of 64. `lines` is a power of two, up to the widest panel.
template <class Take>
void for_patches(const Cpu& cpu, const Matrix& b, Index lines, const Take& take) {
  constexpr Index block = quantized_block_length;
  const bool by_rows = b.column_stride == 1;
  const Matrix all = by_rows ? b : b.transposed();
  const auto decode = dequantizer_of(cpu, b.dtype).decode;
  const Index ahead = lines * all.row_stride / block;

  // Only whole blocks are decoded, so each line has a block's room on either side.
  alignas(tensor_alignment) std::array<float, patch_floats + (simd::widest_panel + 1) * block>
      space;
  const Index length = patch_floats / lines;
  for (Index line = 0; line < all.rows; line += lines)
    for (Index first = 0; first < all.columns; first += length) {
      const Matrix patch = Matrix::of(&space[block], std::min(lines, all.rows - line),
                                      std::min(length, all.columns - first), length + block);
      for (Index i = 0; i < patch.rows; ++i) {
        const Matrix run = all.row_range(line + i, 1).column_range(first, patch.columns);
        decode({run.data, divide_up(run.skipped + run.columns, block), ahead},
               patch.row(i) - run.skipped);
      }
      if (by_rows)
        take(patch, line, first);
      else
        take(patch.transposed(), first, line);
    }
}

}  // namespace snug::kernels
