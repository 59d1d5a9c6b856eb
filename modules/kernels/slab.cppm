// A product that is one block deep. A block of b is packed to fit the second cache, and the strips
// of a pass over it. Which thread computes an element changes none of its bits, so a quick one may
// relieve a slow one.
module;
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <memory>
#include <span>

#include "simd/table.hpp"

module snug.kernels:slab;

import snug.core;
import :conversion;
import :factors;
import :matrix;
import :memory;
import :patches;
import :routines;
import :threads;

namespace snug::kernels {

/// The largest pieces of a product whose result has `n` columns.
struct Blocks : Products {
  /// Of an a that is packed. If they are used once, they are few enough to stay in the second
  /// cache.
  Index rows;
  /// Of a BF16 result that is several blocks deep, whose sums wait as floats in between.
  static constexpr Index waiting_columns = 1536;

  Blocks(const Cpu& cpu, Index n)
      : Products{multiplier_of(cpu)},
        rows(align_up(n <= block_columns ? block_columns * 2 / 3 : 528, strip_rows) * cpu.threads) {
  }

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
  /// The rows that are multiplied at a time. Skipping zeros takes many, to repay each slice of b.
  Index step_rows(bool skips_zeros) const { return (skips_zeros ? 16 : 1) * strip_rows; }
  /// For the sums of those rows, before they are rounded.
  Index step_floats(Index height, const Matrix& b, DType c) const {
    if (c == DType::F32) return 0;
    return std::min(height, step_rows(sparse_product != nullptr)) *
           std::min(b.columns, block_columns);
  }
};

inline simd::Panels pack_right(const Cpu& cpu, const Products& products, const Matrix& b,
                               float* space) {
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
inline Index piece_size(Index total, Index pieces, Index unit) {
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
  /// How many more of that block's `strips` are the caller's: `least` or more, if any are left.
  Index deal(Index block, Index strips, Index least) {
    Index dealt = dealt_.load(std::memory_order_relaxed);
    for (;;) {
      const Index left = (block + 1) * strips - dealt;
      if (left <= 0) return 0;
      const Index count = std::min(left, least + left / 4);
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

/// Whether a seems to have so many zeros that skipping them is quicker.
inline bool seems_sparse(const simd::Strips& a, Index rows, Index depth) {
  constexpr Index probes = 32;
  const Index length = std::min<Index>(depth, simd::widest_vector);
  Index zeros = 0;
  for (Index i = 0; i < probes; ++i) {
    const float* run = a.data + i * rows / probes * a.row_stride + i * (depth - length) / probes;
    zeros += std::count(run, run + length, 0.0F);
  }
  return 3 * zeros > probes * length;
}

/// Some columns of b, packed.
struct Block {
  simd::Panels panels;
  Index column;
  Index columns;
  bool skips_zeros;
  simd::Region next{};  ///< what is still to be fetched of the block that follows
  Index rows_left = 0;  ///< that this thread expects to multiply meanwhile

  simd::Region take_next(Index rows) {
    simd::Region share = next;
    if (rows < rows_left) share.runs = next.runs * rows / rows_left;
    rows_left -= rows;
    next.runs -= share.runs;
    next.data = static_cast<const std::byte*>(next.data) + share.runs * next.stride;
    return share;
  }
};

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
  bool is_sparse = blocks.sparse_product != nullptr && c.rows >= 2 * blocks.strip_rows &&
                   c.columns >= blocks.sparse_columns && seems_sparse(a.strips, c.rows, b.rows);

  static Bytes scratch_bytes(const Cpu& cpu) { return cpu.threads * Bytes{sizeof(Dealer)}; }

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
      float* sums = own.floats(blocks.step_floats(c.rows, b, c.dtype));
      Index number = 0;
      const auto deal = [&] { return dealers[upper].deal(number, strips, is_sparse ? 4 : 1); };
      const Index width = std::min(grid.width, c.columns - left);
      for_pieces(width, blocks.block_columns, blocks.panel_columns, [&](Index j, Index columns) {
        Index count = deal();
        Block block = count > 0 ? pack(left + j, columns, space) : Block{};
        block.next = source_of(left + j + columns, std::min(columns, width - j - columns));
        block.rows_left = grid.height;
        for (Index done = 0; count > 0; done += count, count = deal()) {
          const Index first = upward ? strips - done - count : done;
          multiply_strips(block, top + first * blocks.strip_rows, count, sums);
        }
        ++number;
      });
    });
  }

  /// What `pack` will read, or else the products themselves.
  simd::Region source_of(Index column, Index columns) const {
    if (columns == 0 || is_quantized(b.dtype)) return {};
    if (!packed_b.data) return region_of(b.column_range(column, columns));
    return region_of(
        Matrix::of(blocks.from(packed_b, 0, column).data, columns / blocks.panel_columns,
                   blocks.words(b.rows) * blocks.panel_columns, packed_b.panel_stride));
  }

  Block pack(Index column, Index columns, float* space) const {
    const simd::Panels panels =
        packed_b.data ? blocks.from(packed_b, 0, column)
                      : pack_right(cpu, blocks, b.column_range(column, columns), space);
    return {panels, column, columns,
            is_sparse && columns >= blocks.sparse_columns && is_finite(panels, columns)};
  }

  /// Zero times an infinity is NaN, and must not be skipped. Only whole panels skip anything.
  bool is_finite(simd::Panels panels, Index columns) const {
    float squares = 0;
    for (Index i = 0; i < columns / blocks.panel_columns; ++i, panels.data += panels.panel_stride)
      squares += routines(cpu).dot(panels.data, panels.data, b.rows * blocks.panel_columns);
    return std::isfinite(squares);
  }

  void multiply_strips(Block& block, Index row, Index count, float* space) const {
    for_pieces(std::min(count * blocks.strip_rows, c.rows - row),
               blocks.step_rows(block.skips_zeros), blocks.strip_rows,
               [&](Index i, Index rows) { multiply(block, row + i, rows, space); });
  }

  /// One step. `space` takes its sums if c is BF16.
  void multiply(Block& block, Index row, Index rows, float* space) const {
    const Index column = block.column;
    const Index columns = block.columns;
    const Matrix result = c.row_range(row, rows).column_range(column, columns);
    const Matrix sums = c.dtype == DType::F32 ? result : Matrix::of(space, rows, columns, columns);
    const Index first = first_element + row * c.row_stride + column;
    simd::Strips strips = a.strips;
    strips.data += row * strips.row_stride;
    if (rows < blocks.strip_rows && a.last.data) strips = a.last;

    // What follows the product reads or writes these, and should not wait for memory.
    std::array<simd::Region, 5> regions;
    Index count = 0;
    if (c.dtype != DType::F32) regions[count++] = region_of(result);
    for (const Epilogue::Step& step : epilogue.steps)
      if (const TensorView* operand = step.operand; operand && count + 1 < std::ssize(regions))
        regions[count++] = region_of({operand->data + first * size_of(operand->dtype),
                                      operand->dtype, rows, columns, c.row_stride});
    regions[count++] = block.take_next(rows);

    const auto product = block.skips_zeros ? blocks.sparse_product : blocks.product;
    product({.rows = rows,
             .columns = columns,
             .depth = blocks.words(b.rows),
             .a = strips,
             .b = block.panels,
             .c = sums.row(0),
             .c_stride = sums.row_stride,
             .start = start.data ? start.row(row) + column : nullptr,
             .start_stride = start.row_stride,
             .distant = true,
             .positive_zeros = true,
             .ahead = {regions.data(), count}});
    for (Index i = 0; i < rows && !epilogue.steps.empty(); ++i)
      apply(cpu, epilogue, sums.row(i), first + i * c.row_stride, columns);
    if (c.dtype != DType::F32) convert(cpu, sums, result);
  }
};

}  // namespace snug::kernels
