// A product of pairs of bf16, one square tile of c after another.
#pragma once

#include "elementwise.hpp"
#include "pair_packing.hpp"
#include "prefetch.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

/// A whole tile: c = start + a b.
struct PairTile {
  Count depth;
  const float* a;
  Count a_stride;
  const float* b;
  const float* start;  ///< null for zeros
  Count start_stride;
  float* c;
  Count c_stride;
  Count rows = tile_side, columns = tile_side;  ///< that are wanted; the rest may be left out
};

/// The depth between two steps of the Prefetcher. Longer bursts of fetches gain nothing.
inline constexpr Count fetch_words = 64;

/// Adds the product of the upper halves, and then that of the lower ones.
inline Vec add_pairs(Vec sum, Vec a, Vec b) {
#ifdef __AVX512BF16__
  return _mm512_dpbf16_ps(sum, __builtin_bit_cast(__m512bh, a.data),
                          __builtin_bit_cast(__m512bh, b.data));
#else
  const auto half = [](Vec pairs, int shift) {
    return xsimd::bitwise_cast<float>((xsimd::bitwise_cast<std::uint32_t>(pairs) << shift) &
                                      Words(0xFFFF0000));
  };
  return sum + half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16);  // the products are exact
#endif
}

/// So many sums at a time hide the instruction's latency.
inline constexpr Count sum_count = 16;

template <Count Vectors>
void tile_in_vectors(const PairTile& tile, Prefetcher& prefetcher) {
  for (Count row = 0; row < tile.rows; row += sum_count / Vectors)
    for (Count column = 0; column < tile.columns; column += Vectors * lanes) {
      const auto offset = [&](Count i, Count stride) {
        return (row + i / Vectors) * stride + column + i % Vectors * lanes;
      };
      Registers<sum_count> sums;
      unrolled<sum_count>([&](Count i) {
        sums.at[i] =
            tile.start ? Vec::load_unaligned(tile.start + offset(i, tile.start_stride)) : Vec(0);
      });
      const float* a = tile.a + row * tile.a_stride;
      const float* b = tile.b + column;
      for (Count k = 0; k < tile.depth;) {
        prefetcher.step();
        for (const Count end = smaller(k + fetch_words, tile.depth); k < end; ++k, b += tile_side)
          unrolled<sum_count>([&](Count i) {
            const Vec pair(Conversion<lanes>::read<float>(a + i / Vectors * tile.a_stride + k));
            sums.at[i] = add_pairs(sums.at[i], pair, Vec::load_unaligned(b + i % Vectors * lanes));
          });
      }
      unrolled<sum_count>(
          [&](Count i) { sums.at[i].store_unaligned(tile.c + offset(i, tile.c_stride)); });
    }
}

struct VectorTiles {
  static constexpr Count passes = tile_side * tile_side / (sum_count * lanes);  ///< over the depth

  static void multiply(const PairTile& tile, Prefetcher& prefetcher) {
    if (tile.columns > lanes)
      tile_in_vectors<2>(tile, prefetcher);
    else
      tile_in_vectors<1>(tile, prefetcher);
  }
};

/// A tile at the edge of c goes through a whole one.
template <class Tiles>
[[gnu::noinline]] void ragged_tile(PairTile tile, Count rows, Count columns,
                                   Prefetcher& prefetcher) {
  alignas(64) Registers<tile_side * tile_side, float> whole;
  const auto copy = [&](const float* from, Count from_stride, float* to, Count to_stride) {
    for (Count row = 0; row < rows; ++row)
      convert(from + row * from_stride, to + row * to_stride, columns);
  };
  if (tile.start) {
    whole = {};
    copy(tile.start, tile.start_stride, whole.at, tile_side);
  }
  Tiles::multiply({tile.depth, tile.a, tile.a_stride, tile.b, tile.start ? whole.at : nullptr,
                   tile_side, whole.at, tile_side, rows, columns},
                  prefetcher);
  copy(whole.at, tile_side, tile.c, tile.c_stride);
}

/// What the tile on the right starts from, or else where it goes.
inline void fetch_next_tile(const PairTile& tile) {
  const Count stride = tile.start_stride > 0 ? tile.start_stride : tile.c_stride;
  const float* first = (tile.start_stride > 0 ? tile.start : tile.c) + tile_side;
  for (Count row = 0; row < tile_side; ++row)
    for (Count line = 0; line < tile_side; line += line_floats) fetch(first + row * stride + line);
}

/// It reads whole strips of a, and whole panels of b.
template <class Tiles>
void pair_product(const Product& p) {
  Prefetcher prefetcher(p.ahead, padded(p.columns) / tile_side * Tiles::passes *
                                     ((p.depth + fetch_words - 1) / fetch_words));
  for (Count row = 0; row < p.rows; row += tile_side)
    for (Count column = 0; column < p.columns; column += tile_side) {
      const PairTile tile{p.depth,
                          p.a.data + row * p.a.row_stride,
                          p.a.row_stride,
                          p.b.data + column / tile_side * p.b.panel_stride,
                          p.start ? p.start + row * p.start_stride + column : nullptr,
                          p.start_stride,
                          p.c + row * p.c_stride + column,
                          p.c_stride};
      if (p.distant) fetch_next_tile(tile);
      if (row + tile_side <= p.rows && column + tile_side <= p.columns)
        Tiles::multiply(tile, prefetcher);
      else
        ragged_tile<Tiles>(tile, smaller(tile_side, p.rows - row),
                           smaller(tile_side, p.columns - column), prefetcher);
    }
}

constexpr Multiplier pair_multiplier(void (*product)(const Product&), Count block_depth,
                                     Count block_columns) noexcept {
  return {.strip_rows = tile_side,
          .panel_columns = tile_side,
          .per_word = 2,
          .depth_unit = tile_side,
          .block_depth = block_depth,
          .block_columns = block_columns,
          .pack_panels = pack_pair_panels,
          .pack_strips = pack_pair_strips,
          .product = product};
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
