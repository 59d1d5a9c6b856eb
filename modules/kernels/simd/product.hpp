// The inner loops of a matrix product. A tile of c stays in registers while the whole depth passes.
#pragma once

#include "lanes.hpp"
#include "prefetch.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

inline constexpr Count strip_rows = float_strip_rows;
/// As many as leave registers for one row of the panel and one element of the strip.
inline constexpr Count panel_vectors = lanes == 16 ? 4 : 2;
inline constexpr Count panel_columns = panel_vectors * lanes;

/// Where a tile is, in c and in the factors.
struct Place {
  Count row, column;
  const float* a;
  const float* b;
  const float* ahead;  ///< as many floats as the depth, which a later tile will want
};

/// Calls `body(row, at)` for each vector of a tile that ends inside one.
template <class Body>
[[gnu::noinline]] void for_ragged(const Product& p, Place place, Count rows, Body body) {
  for (Count row = 0; row < rows; ++row)
    for_lanes(p.columns - place.column, [&](auto at) { body(row, at); });
}

/// Only the `Last` of a strip may end inside a vector. `Packed` says that b is, and that a's rows
/// are contiguous; constant strides save a tenth of the instructions.
template <Count Rows, Count Vectors, bool Last, bool Packed = false>
[[gnu::always_inline]] inline void tile(const Product& p, Place place) {
  const bool is_ragged = Last && p.columns % lanes != 0;
  const float* start = p.start ? p.start + place.row * p.start_stride + place.column : nullptr;
  Registers<Rows * Vectors> sums;
  Registers<Rows * Vectors> copy;  // so that the sums themselves never need an address
  if (!start) {
    unrolled<Rows * Vectors>([&](Count i) { sums.at[i] = Vec(0); });
  } else if (is_ragged) {
    for_ragged(p, place, Rows, [&](Count row, auto at) {
      copy.at[row * Vectors + at.offset / lanes] = at.load(start + row * p.start_stride);
    });
    unrolled<Rows * Vectors>([&](Count i) { sums.at[i] = copy.at[i]; });
  } else {
    unrolled<Rows * Vectors>([&](Count i) {
      sums.at[i] = Vec::load_unaligned(start + i / Vectors * p.start_stride + i % Vectors * lanes);
    });
  }

  const Count row_stride = p.a.row_stride;
  const Count a_step = Packed ? 1 : p.a.depth_stride;
  const Count b_step = Packed ? panel_columns : p.b.depth_stride;
  // A pointer reaches three rows with scaled indices.
  constexpr Count thirds = (Rows + 2) / 3;
  Registers<thirds, const float*> a;
  unrolled<thirds>([&](Count i) { a.at[i] = place.a + 3 * i * row_stride; });
  const float* b = place.b;
  // Or the compiler would keep a pointer for every address.
  const auto hide_pointers = [&] {
    unrolled<thirds>([&](Count i) { asm("" : "+r"(a.at[i])); });
    asm("" : "+r"(b));
  };
  const auto step = [&](Count) {
    if constexpr (!Packed) hide_pointers();
    for (Count line = 0; Packed && line < Vectors * lanes; line += line_floats)
      __builtin_prefetch(b + 8 * panel_columns + line);
    unrolled<Rows>([&](Count i) {
      const Vec factor(a.at[i / 3][i % 3 * row_stride]);
      unrolled<Vectors>([&](Count j) {
        Vec& sum = sums.at[i * Vectors + j];
        sum = xsimd::fma(factor, Vec::load_unaligned(b + j * lanes), sum);
      });
    });
    unrolled<thirds>([&](Count i) { a.at[i] += a_step; });
    b += b_step;
  };
  for (Count rounds = p.depth / 4; rounds > 0; --rounds, place.ahead += 4) {
    hide_pointers();
    if constexpr (Packed) fetch(place.ahead);
    unrolled<4>(step);
  }
#pragma GCC unroll 1
  for (Count left = p.depth % 4; left > 0; --left) unrolled<1>(step);
  if (p.positive_zeros) unrolled<Rows * Vectors>([&](Count i) { sums.at[i] += 0.0F; });

  float* c = p.c + place.row * p.c_stride + place.column;
  if (is_ragged) {
    unrolled<Rows * Vectors>([&](Count i) { copy.at[i] = sums.at[i]; });
    for_ragged(p, place, Rows, [&](Count row, auto at) {
      at.store(c + row * p.c_stride, copy.at[row * Vectors + at.offset / lanes]);
    });
    return;
  }
  const Count c_stride = p.c_stride;
  unrolled<Rows * Vectors>([&](Count i) {
    sums.at[i].store_unaligned(c + i / Vectors * c_stride + i % Vectors * lanes);
  });
}

/// The tiles of a last panel that is not whole, from `row` down.
template <Count Rows, Count Vectors>
[[gnu::noinline]] void last_tiles(const Product& p, Count row) {
  const Count panel = p.columns / panel_columns;
  for (; row + Rows <= p.rows; row += Rows)
    tile<Rows, Vectors, true>(p, {row, panel * panel_columns, p.a.data + row * p.a.row_stride,
                                  p.b.data + panel * p.b.panel_stride, p.a.data});
  if constexpr (Rows > 1)
    if (row < p.rows) last_tiles<smaller(Rows - 1, strip_rows), Vectors>(p, row);
}

/// Where there are registers for them, eight rows keep two multiply-add units busy.
template <Count Vectors = panel_vectors>
void last_panel(const Product& p) {
  if (p.columns % panel_columns > (Vectors - 1) * lanes)
    last_tiles<2 * Vectors <= panel_vectors ? 8 : strip_rows, Vectors>(p, 0);
  else if constexpr (Vectors > 1)
    last_panel<Vectors - 1>(p);
}

/// What the next tile starts from, or else where it goes.
inline void fetch_next_tile(const Product& p, Place place) {
  const bool wraps = place.column + panel_columns >= p.columns;
  const Count stride = p.start_stride > 0 ? p.start_stride : p.c_stride;
  const float* first = (p.start_stride > 0 ? p.start : p.c) + place.row * stride +
                       (wraps ? strip_rows * stride : place.column + panel_columns);
  for (Count line = 0; line < panel_columns; line += line_floats)
    unrolled<strip_rows>([&](Count i) { fetch(first + i * stride + line); });
}

/// The whole panels of the strips from `row` on. Each stays in the first cache, and the panels
/// stream from the second. Meanwhile each tile fetches a sixth of the next strip.
template <Count Rows, bool Packed = false>
[[gnu::noinline]] void strips(const Product& p, const float* a, Count row, Prefetcher& prefetcher) {
  for (; row + Rows <= p.rows; row += Rows, a += Rows * p.a.row_stride) {
    Place place{row, 0, a, p.b.data, p.distant ? a + Rows * p.a.row_stride : a};
    for (; place.column + panel_columns <= p.columns; place.column += panel_columns) {
      if (p.distant) fetch_next_tile(p, place);
      prefetcher.step();
      tile<Rows, panel_vectors, false, Packed>(p, place);
      place.b += p.b.panel_stride;
      if (p.distant && place.column < (strip_rows - 1) * panel_columns)
        place.ahead += p.a.row_stride;
    }
  }
  if constexpr (Rows > 1)
    if (row < p.rows) strips<Rows - 1>(p, a, row, prefetcher);
}

inline void product(const Product& p) {
  if (const Count panels = p.columns / panel_columns; panels > 0) {
    Prefetcher prefetcher(p.ahead, panels);
    if (p.b.depth_stride == panel_columns && p.a.depth_stride == 1)
      strips<strip_rows, true>(p, p.a.data, 0, prefetcher);
    else
      strips<strip_rows>(p, p.a.data, 0, prefetcher);
  }
  last_panel(p);
}

inline Count multiply_add(Count rounds) {
  constexpr Count chains = strip_rows * panel_vectors;
  volatile float opaque = 0.5F;
  Registers<chains> sums;
  unrolled<chains>([&](Count i) { sums.at[i] = Vec(opaque); });
  const Vec factor(opaque);
  for (Count round = 0; round < rounds; ++round)
    unrolled<chains>([&](Count i) { sums.at[i] = xsimd::fma(sums.at[i], factor, factor); });
  unrolled<chains>([&](Count i) { opaque = xsimd::reduce_add(sums.at[i]); });
  return 2 * lanes * chains * rounds;
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
