// A product is cut into slabs that are one block deep. Unlike in BLAS, a is read where it lies if
// it can be, and c needs no pass of its own.
module;
#include <algorithm>
#include <cstddef>
#include <span>

#include "simd/table.hpp"

module snug.kernels;

import :factors;
import :slab;

namespace snug::kernels {
namespace {

/// Floats are rounded as they are packed, and a transposed factor is too slow to read in place.
/// A last strip that is not whole does not count.
bool packs_left(const Cpu& cpu, const Products& products, const Matrix& a) {
  return cpu.arithmetic == Arithmetic::Bf16Widened || a.column_stride != 1 ||
         !products.reads_in_place(a.row_range(0, products.strip_rows));
}

LeftFactor pack_left(const Cpu& cpu, const Products& products, const Matrix& a, float* space) {
  const Index strip_words = products.strips_words(1, a.columns);
  simd::Strips strips{};
  split(cpu, divide_up(a.rows, products.strip_rows), strip_words, [&](Part part) {
    const Index first = part.begin * products.strip_rows;
    const Index rows = std::min(part.end * products.strip_rows, a.rows) - first;
    const simd::Strips packed =
        products.pack_left(a.row_range(first, rows), space + part.begin * strip_words);
    if (part.index == 0) strips = packed;
  });
  return {strips};
}

LeftFactor left_in_place(const Products& products, const Matrix& a, float* space) {
  const Index rest = a.rows % products.strip_rows;
  if (products.reads_in_place(a)) return {products.in_place(a)};
  return {products.in_place(a), products.pack_left(a.row_range(a.rows - rest, rest), space)};
}

simd::Panels keep_packed(const Cpu& cpu, const Products& products, const Matrix& b,
                         PackedFactor kept) {
  auto* space = reinterpret_cast<float*>(kept.space);
  const simd::Panels panels = products.panels_at(space, b.rows);
  if (!space || kept.is_filled) return panels;
  split(cpu, divide_up(b.columns, products.panel_columns), panels.panel_stride, [&](Part part) {
    const Index first = part.begin * products.panel_columns;
    const Index columns = std::min(part.end * products.panel_columns, b.columns) - first;
    pack_right(cpu, products, b.column_range(first, columns),
               space + part.begin * panels.panel_stride);
  });
  return panels;
}

/// Where b's rows are contiguous, the bits are the same with packing, which more rows repay.
bool goes_unpacked(const Cpu& cpu, const Matrix& a, const Matrix& b) {
  return cpu.arithmetic == Arithmetic::Float32Unpacked && (b.column_stride != 1 || a.rows <= 4);
}

/// A whole product, cut into slabs.
struct PackedMatmul {
  const Cpu& cpu;
  const Matrix& a;
  const Matrix& b;
  const Matrix& c;
  const MatmulOptions& options;
  Scratch scratch;
  Blocks blocks{cpu, c.columns};
  simd::Panels packed_b = keep_packed(cpu, blocks, b, options.packed);
  bool packs = packs_left(cpu, blocks, a);
  float* space = scratch.floats(packs || cpu.is_bf16() ? blocks.left_words(a) : 0);
  Index waiting = blocks.waiting_floats(a, b, c.dtype);
  float* waiting_sums = scratch.floats(waiting);

  void compute() const {
    const Index most_rows = packs || waiting > 0 ? blocks.rows : c.rows;
    const Index most_columns = waiting > 0 ? Blocks::waiting_columns : c.columns;
    for_pieces(c.rows, most_rows, blocks.strip_rows, [&](Index i, Index rows) {
      for_pieces(c.columns, most_columns, blocks.panel_columns,
                 [&](Index j, Index columns) { compute_piece(i, rows, j, columns); });
    });
  }

  void compute_piece(Index i, Index rows, Index j, Index columns) const {
    const Matrix result = c.row_range(i, rows).column_range(j, columns);
    const Matrix sums = waiting > 0 ? Matrix::of(waiting_sums, rows, columns, columns) : result;
    const Matrix bias =
        Matrix::of(options.bias ? options.bias + i * options.bias_stride + j : nullptr, rows,
                   columns, options.bias_stride);
    const Index unit = std::max(blocks.depth_unit, traits_of(b.dtype).block_length);
    for_pieces(a.columns, blocks.block_depth, unit, [&](Index k, Index depth) {
      const Matrix left = a.row_range(i, rows).column_range(k, depth);
      const bool is_last = k + depth == a.columns;
      Slab{.cpu = cpu,
           .blocks = blocks,
           .a = packs ? pack_left(cpu, blocks, left, space) : left_in_place(blocks, left, space),
           .b = b.row_range(k, depth).column_range(j, columns),
           .packed_b = packed_b.data ? blocks.from(packed_b, k, j) : packed_b,
           .start = options.add || k > 0 ? sums : bias,
           .c = is_last ? result : sums,
           .epilogue = is_last ? options.epilogue : Epilogue{},
           .first_element = i * c.row_stride + options.first_column + j,
           .scratch = scratch}
          .compute();
    });
  }
};

}  // namespace

void matmul(const Cpu& cpu, const Matrix& a, const Matrix& b, const Matrix& c,
            const MatmulOptions& options, Scratch scratch) {
  if (goes_unpacked(cpu, a, b))
    unpacked_matmul(cpu, a, b, c, options);
  else
    PackedMatmul{cpu, a, b, c, options, scratch}.compute();
}

MatmulNeeds matmul_needs(const Cpu& cpu, const Matrix& a, const Matrix& b, DType c) {
  const Blocks blocks(cpu, b.columns);
  const bool may_pack = cpu.is_bf16() || packs_left(cpu, blocks, a);
  return {.scratch = Slab::scratch_bytes(cpu) +
                     Scratch::bytes_for(may_pack ? blocks.left_words(a) : 0) +
                     Scratch::bytes_for(blocks.waiting_floats(a, b, c)),
          .thread_scratch = Scratch::bytes_for(blocks.right_words(b)) +
                            Scratch::bytes_for(blocks.step_floats(a.rows, b, c)),
          .packed = cpu.multiplies_pairs()
                        ? Scratch::bytes_for(blocks.panels_words(b.rows, b.columns))
                        : 0};
}

}  // namespace snug::kernels
