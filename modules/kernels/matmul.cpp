// A block of b is packed to fit the second cache, and the strips of a pass over it. Unlike in BLAS,
// a is read where it lies if it can be, and c needs no pass of its own. Which thread computes an
// element changes none of its bits, so a quick one may relieve a slow one.
module;
#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <span>

#include "simd/table.hpp"

module snug.kernels;

import :factors;
import :patches;

namespace snug::kernels {
namespace {

/// The largest pieces of a product whose result has `n` columns.
struct Blocks : Products {
  /// Of an a that is packed; few if they are used once, so as to stay in the second cache.
  Index rows;
  /// Of a BF16 result that is several blocks deep, whose sums wait as floats in between.
  static constexpr Index waiting_columns = 1536;

  Blocks(const Cpu& cpu, Index n)
      : Products{multiplier_of(cpu)},
        rows((n <= block_columns ? 12 * strip_rows : align_up(528, strip_rows)) * cpu.threads) {}

  Index left_words(const Matrix& a) const {
    return strips_words(std::min(a.rows, rows), std::min(a.columns, block_depth));
  }
  Index right_words(const Matrix& b) const {
    return panels_words(std::min(b.rows, block_depth), std::min(b.columns, block_columns));
  }
  Index waiting_floats(const Matrix& a, const Matrix& b, DType c) const {
    if (c == DType::F32 || a.columns <= block_depth) return 0;
    return std::min(a.rows, rows) * std::min(b.columns, waiting_columns);
  }
  /// For the sums of one strip, before they are rounded.
  Index strip_floats(const Matrix& b, DType c) const {
    return c == DType::F32 ? 0 : strip_rows * std::min(b.columns, block_columns);
  }
};

/// Floats are rounded as they are packed, and a transposed factor is too slow to read in place.
/// A last strip that is not whole does not count.
bool packs_left(const Cpu& cpu, const Products& products, const Matrix& a) {
  return cpu.arithmetic == Arithmetic::Bf16Widened || a.column_stride != 1 ||
         !products.reads_in_place(a.row_range(0, products.strip_rows));
}

simd::Panels pack_right(const Cpu& cpu, const Products& products, const Matrix& b, float* space) {
  if (!is_quantized(b.dtype)) return products.pack_right(b, space);
  const simd::Panels panels = products.panels_at(space, b.rows);
  // A patch must start a panel, and a unit of depth in any arithmetic.
  const Index lines = b.column_stride == 1 ? 32 : products.panel_columns;
  for_patches(cpu, b, lines, [&](const Matrix& patch, Index row, Index column) {
    float* place = space + (products.from(panels, row, column).data - space);
    products.pack_panels(factor(patch), place, panels.panel_stride);
  });
  return panels;
}

/// The strips of a left factor. The last may have been packed by itself.
struct LeftFactor {
  simd::Strips strips;
  simd::Strips last{};
};

/// The size of each of so many `pieces`, as a multiple of `unit`.
Index piece_size(Index total, Index pieces, Index unit) {
  return unit * divide_up(total, pieces * unit);
}

/// Calls `body(first, count)` for the fewest even pieces of at most `most`.
template <class Body>
void for_pieces(Index total, Index most, Index unit, Body body) {
  const Index size = piece_size(total, divide_up(total, most), unit);
  for (Index first = 0; first < total; first += size) body(first, std::min(size, total - first));
}

/// Deals out the strips of one block after another, fewer at a time as a block runs out.
class alignas(tensor_alignment) Dealer {
 public:
  /// How many more of that block's `strips` are the caller's.
  Index deal(Index block, Index strips) {
    Index dealt = dealt_.load(std::memory_order_relaxed);
    for (;;) {
      const Index left = (block + 1) * strips - dealt;
      if (left <= 0) return 0;
      const Index count = std::min(left, 1 + left / 4);
      if (dealt_.compare_exchange_weak(dealt, dealt + count, std::memory_order_relaxed))
        return count;
    }
  }

 private:
  std::atomic<Index> dealt_ = 0;
};

/// How the threads tile c. Each packs all the columns of b that it needs, and reads rows of a that
/// another may have just written, which costs more.
struct Grid {
  Index height;
  Index width;

  Index time() const { return height * width + 16 * width + 32 * height; }

  static Grid best(Index threads, const Matrix& c, const Products& products) {
    const auto cut = [&](Index down) {
      return Grid{piece_size(c.rows, down, products.strip_rows),
                  piece_size(c.columns, threads / down, products.panel_columns)};
    };
    Grid best = cut(1);
    for (Index down = 2; down <= threads; ++down)
      if (cut(down).time() < best.time()) best = cut(down);
    return best;
  }
};

/// A product that is only one block deep.
struct Slab {
  const Cpu& cpu;
  const Blocks& blocks;
  LeftFactor a;
  Matrix b;
  simd::Panels packed_b;  ///< without data, if b is to be packed here
  Matrix start;           ///< without data for zeros
  Matrix c;
  Epilogue epilogue;
  Index first_element;  ///< of c, as the epilogue counts
  Scratch scratch;

  /// Two threads that are above each other in the grid share their rows, from opposite ends.
  void compute() {
    const Grid grid = Grid::best(parts_for(cpu, c.rows * c.columns, b.rows / 8), c, blocks);
    const Index across = divide_up(c.columns, grid.width);
    const Index parts = divide_up(c.rows, grid.height) * across;
    auto* dealers = reinterpret_cast<Dealer*>(scratch.take(parts * Bytes{sizeof(Dealer)}).data());
    std::uninitialized_value_construct_n(dealers, parts);

    split(cpu, parts, float_grain, [&](Part part) {
      const bool upward = part.index / across % 2 == 1;
      const Index upper = part.index - (upward ? across : 0);
      const Index top = upper / across * grid.height;
      const Index left = upper % across * grid.width;
      const Index strips = divide_up(std::min(2 * grid.height, c.rows - top), blocks.strip_rows);
      Scratch own = scratch.of_thread(part.index);
      float* space = own.floats(blocks.right_words(b));
      float* sums = own.floats(blocks.strip_floats(b, c.dtype));
      Index block = 0;
      for_pieces(std::min(grid.width, c.columns - left), blocks.block_columns, blocks.panel_columns,
                 [&](Index j, Index columns) {
                   Index count = dealers[upper].deal(block, strips);
                   const auto panels = count > 0 ? pack(left + j, columns, space) : simd::Panels{};
                   for (Index done = 0; count > 0; count = dealers[upper].deal(block, strips)) {
                     const Index first = upward ? strips - done - count : done;
                     for (Index strip = first; strip < first + count; ++strip)
                       multiply(panels, top + strip * blocks.strip_rows, left + j, columns, sums);
                     done += count;
                   }
                   ++block;
                 });
    });
  }

  simd::Panels pack(Index column, Index columns, float* space) const {
    return packed_b.data ? blocks.from(packed_b, 0, column)
                         : pack_right(cpu, blocks, b.column_range(column, columns), space);
  }

  /// One strip. `space` takes its sums if c is BF16.
  void multiply(simd::Panels panels, Index row, Index column, Index columns, float* space) const {
    const Index rows = std::min(blocks.strip_rows, c.rows - row);
    const Matrix result = c.row_range(row, rows).column_range(column, columns);
    const Matrix sums = c.dtype == DType::F32 ? result : Matrix::of(space, rows, columns, columns);
    const Index first = first_element + row * c.row_stride + column;
    fetch_operands(first, result);
    simd::Strips strip = a.strips;
    strip.data += row / blocks.strip_rows * strip.strip_stride;
    if (rows < blocks.strip_rows && a.last.data) strip = a.last;
    blocks.product({.rows = rows,
                    .columns = columns,
                    .depth = blocks.words(b.rows),
                    .a = strip,
                    .b = panels,
                    .c = sums.row(0),
                    .c_stride = sums.row_stride,
                    .start = start.data ? start.row(row) + column : nullptr,
                    .start_stride = start.row_stride,
                    .distant = true});
    for (Index i = 0; i < rows && !epilogue.steps.empty(); ++i)
      apply(cpu, epilogue, sums.row(i), first + i * c.row_stride, columns);
    if (c.dtype != DType::F32) convert(cpu, sums, result);
  }

  /// What follows the product will read or write these, and should not wait for memory.
  void fetch_operands(Index first, const Matrix& result) const {
    const auto fetch = [&](const std::byte* data, Bytes size) {
      for (Index i = 0; i < result.rows; ++i)
        for (Bytes byte = 0; byte < result.columns * size; byte += tensor_alignment)
          __builtin_prefetch(data + i * c.row_stride * size + byte, 0, 2);
    };
    if (c.dtype != DType::F32) fetch(result.data, size_of(c.dtype));
    for (const Epilogue::Step& step : epilogue.steps)
      if (const TensorView* operand = step.operand)
        fetch(operand->data + first * size_of(operand->dtype), size_of(operand->dtype));
  }
};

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
  return {.scratch = cpu.threads * Bytes{sizeof(Dealer)} +
                     Scratch::bytes_for(may_pack ? blocks.left_words(a) : 0) +
                     Scratch::bytes_for(blocks.waiting_floats(a, b, c)),
          .thread_scratch = Scratch::bytes_for(blocks.right_words(b)) +
                            Scratch::bytes_for(blocks.strip_floats(b, c)),
          .packed = cpu.multiplies_pairs()
                        ? Scratch::bytes_for(blocks.panels_words(b.rows, b.columns))
                        : 0};
}

}  // namespace snug::kernels
