// A block of b is packed to fit the second cache, and the strips of a pass over it. Unlike in BLAS,
// a is read where it lies unless it is transposed, and c needs no pass of its own. Which thread
// computes an element changes none of its bits, so a quick one may relieve a slow one.
module;
#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <span>

#include "simd/table.hpp"

module snug.kernels;

import :factors;

namespace snug::kernels {
namespace {

using simd::strip_rows;

/// How many rows or columns of b are decoded at a time. They stay in the first cache until packed.
constexpr Index decoded_lines = simd::widest_vector;

/// The largest block. That of b takes a little over half of the second cache that is usual for the
/// instruction set.
struct Blocks {
  Index depth;
  Index columns;
  Index rows;  ///< of an a that is packed; few if they are used once, so as to stay in that cache

  /// For a product of [m, k] x [k, n].
  Blocks(const Cpu& cpu, Index n)
      : depth(cpu.isa == Isa::Avx512 ? 384 : 768),
        columns(6 * routines(cpu).panel_columns),
        rows((n <= columns ? 12 : 88) * strip_rows * cpu.threads) {}

  Index panels(Index n, Index k) const {
    return panel_floats(std::min(k, depth), std::min(n, columns));
  }
  Index decoded(Index n, Index k) const {
    return decoded_lines * std::max(std::min(k, depth), std::min(n, columns));
  }
  Index strips(Index m, Index k) const {
    return strip_floats(std::min(m, rows), std::min(k, depth));
  }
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

  static Grid best(Index threads, Matrix<float> c, Index panel) {
    const auto cut = [&](Index down) {
      return Grid{piece_size(c.rows, down, strip_rows),
                  piece_size(c.columns, threads / down, panel)};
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
  simd::Strips a;
  const RightFactor& b;
  Index top_of_b;
  Index depth;
  Matrix<float> c;
  Finish finish;
  Scratch scratch;
  const simd::Table& simd = routines(cpu);
  Blocks blocks{cpu, c.columns};

  /// Two threads that are above each other in the grid share their rows, from opposite ends.
  void compute() {
    const Grid grid =
        Grid::best(parts_for(cpu, c.rows * c.columns, depth / 8), c, simd.panel_columns);
    const Index across = divide_up(c.columns, grid.width);
    const Index parts = divide_up(c.rows, grid.height) * across;
    auto* dealers = reinterpret_cast<Dealer*>(scratch.take(parts * Bytes{sizeof(Dealer)}).data());
    std::uninitialized_value_construct_n(dealers, parts);

    split(cpu, parts, float_grain, [&](Part part) {
      const bool upward = part.index / across % 2 == 1;
      const Index upper = part.index - (upward ? across : 0);
      const Index top = upper / across * grid.height;
      const Index left = upper % across * grid.width;
      const Index strips = divide_up(std::min(2 * grid.height, c.rows - top), strip_rows);
      Index block = 0;
      for_pieces(std::min(grid.width, c.columns - left), blocks.columns, simd.panel_columns,
                 [&](Index j, Index columns) {
                   Index count = dealers[upper].deal(block, strips);
                   simd::Panels panels{};
                   if (count > 0)
                     panels = pack_block(left + j, columns, scratch.of_thread(part.index));
                   for (Index done = 0; count > 0; count = dealers[upper].deal(block, strips)) {
                     const Index row = top + (upward ? strips - done - count : done) * strip_rows;
                     multiply(panels, row, std::min(count * strip_rows, c.rows - row), left + j,
                              columns);
                     done += count;
                   }
                   ++block;
                 });
    });
  }

  simd::Panels pack_block(Index column, Index columns, Scratch own) const {
    float* space = own.floats(blocks.panels(c.columns, depth));
    const Index first = top_of_b * b.row_stride + column * b.column_stride;
    if (b.dtype == DType::F32)
      return pack_panels(simd,
                         {reinterpret_cast<const float*>(b.data) + first, depth, columns,
                          b.row_stride, b.column_stride},
                         1, space);

    // A line is a row or a column, whichever is contiguous.
    const bool by_rows = b.column_stride == 1;
    const Index lines = by_rows ? depth : columns;
    const Index length = by_rows ? columns : depth;
    const Index stride = by_rows ? b.row_stride : b.column_stride;
    constexpr Index ahead = 8;  // lines, which are too short for the processor to guess
    const Bytes line_bytes = bytes_of(b.dtype, length);
    const simd::Panels panels = panels_at(simd, space, depth);
    float* buffer = own.floats(blocks.decoded(c.columns, depth));
    for (Index line = 0; line < lines; line += decoded_lines) {
      const Matrix<float> piece{buffer, std::min(decoded_lines, lines - line), length, length};
      for (Index i = 0; i < piece.rows; ++i) {
        const Bytes later =
            bytes_of(b.dtype, first + std::min(line + i + ahead, lines - 1) * stride);
        for (Bytes byte = 0; byte < line_bytes; byte += tensor_alignment)
          __builtin_prefetch(b.data + later + byte, 0, 2);
        traits_of(b.dtype).decode(b.data, first + (line + i) * stride,
                                  std::span(piece.row(i), length));
      }
      const Index panel = simd.panel_columns;
      const Index at = by_rows ? line * panel : line / panel * panels.panel_stride + line % panel;
      simd.pack_panels(factor(by_rows ? piece.view() : piece.view().transposed()), 1, space + at,
                       panels.panel_stride);
    }
    return panels;
  }

  void multiply(simd::Panels panels, Index first_row, Index rows, Index column,
                Index columns) const {
    const Epilogue& epilogue = finish.epilogue;
    const float* operand = epilogue.operand();
    simd::Product run{.columns = columns,
                      .depth = depth,
                      .a = a,
                      .b = panels,
                      .c_stride = c.row_stride,
                      .start = finish.bias ? finish.bias + column : nullptr,
                      .start_stride = finish.add ? c.row_stride : 0,
                      .distant = true};
    for (Index row = first_row; row < first_row + rows; row += strip_rows) {
      run.rows = std::min(strip_rows, first_row + rows - row);
      run.a.data = a.data + row / strip_rows * a.strip_stride;
      run.c = c.row(row) + column;
      if (finish.add) run.start = run.c;
      if (operand) run.wanted = operand + (run.c - epilogue.output);
      simd.product(run);
      for (Index i = 0; i < run.rows && !epilogue.steps.empty(); ++i)
        epilogue.apply(c.row(row + i) + column - epilogue.output, columns);
    }
  }
};

simd::Strips pack(const Cpu& cpu, Matrix<const float> a, float* space) {
  const Index strip_stride = strip_floats(strip_rows, a.columns);
  split(cpu, divide_up(a.rows, strip_rows), strip_stride, [&](Part part) {
    const Index first = part.begin * strip_rows;
    const Index rows = std::min(part.end * strip_rows, a.rows) - first;
    routines(cpu).pack_strips(factor(a.row_range(first, rows)), space + part.begin * strip_stride,
                              strip_stride);
  });
  return {space, strip_stride, 1, strip_rows};
}

}  // namespace

void matmul(const Cpu& cpu, Matrix<const float> a, const RightFactor& b, Matrix<float> c,
            const Finish& finish, Scratch scratch) {
  const Blocks blocks(cpu, c.columns);
  float* space = a.column_stride == 1 ? nullptr : scratch.floats(blocks.strips(c.rows, a.columns));
  for_pieces(c.rows, space ? blocks.rows : c.rows, strip_rows, [&](Index i, Index rows) {
    for_pieces(a.columns, blocks.depth, 1, [&](Index k, Index depth) {
      const Matrix<const float> left = a.row_range(i, rows).column_range(k, depth);
      Slab{
          cpu,
          space ? pack(cpu, left, space) : strips(left),
          b,
          k,
          depth,
          c.row_range(i, rows),
          {finish.add || k > 0, finish.bias, k + depth == a.columns ? finish.epilogue : Epilogue{}},
          scratch}
          .compute();
    });
  });
}

Bytes matmul_scratch(const Cpu& cpu, Index m, Index n, Index k, bool transposed) {
  return cpu.threads * Bytes{sizeof(Dealer)} +
         (transposed ? Scratch::bytes_for(Blocks(cpu, n).strips(m, k)) : 0);
}

Bytes matmul_thread_scratch(const Cpu& cpu, Index n, Index k, DType right) {
  const Blocks blocks(cpu, n);
  return Scratch::bytes_for(blocks.panels(n, k)) +
         (right == DType::F32 ? 0 : Scratch::bytes_for(blocks.decoded(n, k)));
}

}  // namespace snug::kernels
