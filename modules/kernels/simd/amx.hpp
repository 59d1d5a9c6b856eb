// AMX has eight registers of 16 rows of 64 bytes. Here 0 to 3 hold the quarters of a tile's sums,
// 4 and 5 the halves of the strip, and 6 and 7 those of the panel.
#pragma once

#include <immintrin.h>

#include "pair_product.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

/// gcc's intrinsics do not tell it which memory they touch.
inline void settle_memory() { asm volatile("" ::: "memory"); }

inline void tile_in_amx(const PairTile& tile, Prefetcher& prefetcher) {
  constexpr Count half = tile_side / 2;
  constexpr Count word = sizeof(float);
  settle_memory();
  if (const float* start = tile.start) {
    const Count stride = tile.start_stride;
    _tile_loadd(0, start, stride * word);
    _tile_loadd(1, start + half, stride * word);
    _tile_loadd(2, start + half * stride, stride * word);
    _tile_loadd(3, start + half * stride + half, stride * word);
  } else {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
  }
  for (Count k = 0; k < tile.depth; k += unit_words) {
    if (k % fetch_words == 0) prefetcher.step();
    // The panels stream past, so the first cache is left to the strip, which the next tile reads
    // too.
    _tile_loadd(4, tile.a + k, tile.a_stride * word);
    _tile_stream_loadd(6, tile.b + k * tile_side, tile_side * word);
    _tile_dpbf16ps(0, 4, 6);
    _tile_stream_loadd(7, tile.b + k * tile_side + half, tile_side * word);
    _tile_dpbf16ps(1, 4, 7);
    _tile_loadd(5, tile.a + half * tile.a_stride + k, tile.a_stride * word);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }
  _tile_stored(0, tile.c, tile.c_stride * word);
  _tile_stored(1, tile.c + half, tile.c_stride * word);
  _tile_stored(2, tile.c + half * tile.c_stride, tile.c_stride * word);
  _tile_stored(3, tile.c + half * tile.c_stride + half, tile.c_stride * word);
  settle_memory();
}

struct AmxTiles {
  static constexpr Count passes = 1;
  static constexpr auto multiply = tile_in_amx;
};

/// The operand of LDTILECFG.
struct alignas(64) TileShapes {
  std::uint8_t palette = 1;
  Registers<15, std::uint8_t> reserved{};
  Registers<16, std::uint16_t> row_bytes{{64, 64, 64, 64, 64, 64, 64, 64}};
  Registers<16, std::uint8_t> rows{{16, 16, 16, 16, 16, 16, 16, 16}};
};

/// A host's own code may use the registers in between, so they are set up for each call.
inline void amx_product(const Product& p) {
  static constexpr TileShapes shapes;
  _tile_loadconfig(&shapes);
  pair_product<AmxTiles>(p);
  _tile_release();
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
