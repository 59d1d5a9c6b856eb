// A product that skips the zeros of its left factor, as SparseTrain does (Gong et al., 2020). Each
// row has its own zeros, so a tile is one long row of c, and each multiply-add loads from b. That
// is quick only from the first cache, where a slice of b stays while all the rows pass over it.
#pragma once

#include "product.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

/// A row's elements in a slice are the bits of one integer.
inline constexpr Count slice_depth = 64;
/// A slice then takes at most 32 KiB.
inline constexpr Count slice_panels = lanes == 16 ? 2 : 6;
/// With fewer sums in a row, each multiply-add would wait for the one before.
inline constexpr Count sparse_columns = 8 * lanes;

/// A NaN counts as nonzero.
inline std::uint64_t nonzero_bits(const float* x, Count n) {
  std::uint64_t bits = 0;
  const auto mark = [&](auto at) { bits |= (at.load(x) != Vec(0)).mask() << at.offset; };
  if (n < slice_depth)
    for_lanes(n, mark);
  else
    unrolled<slice_depth / lanes>([&](Count i) { mark(Whole{i * lanes}); });
  return bits;
}

/// A product that is one slice deep, and so many `Panels` wide.
template <Count Panels>
[[gnu::noinline]] void sparse_slice(const Product& p, Prefetcher& prefetcher) {
  constexpr Count vectors = Panels * panel_vectors;
  const float* a = p.a.data;
  const Count panel_stride = p.b.panel_stride;
  std::uint64_t next = nonzero_bits(a, p.depth);
  for (Count row = 0; row < p.rows; ++row, a += p.a.row_stride) {
    // A row ahead, so that the end of the loop below is known before it is due.
    std::uint64_t bits = next;
    if (row + 1 < p.rows) next = nonzero_bits(a + p.a.row_stride, p.depth);
    prefetcher.step();
    Registers<vectors> sums;
    unrolled<vectors>([&](Count i) {
      sums.at[i] = p.start ? Vec::load_unaligned(p.start + row * p.start_stride + i * lanes) : 0;
    });
    for (; bits != 0; bits &= bits - 1) {
      const Count k = __builtin_ctzll(bits);
      const Vec factor(a[k]);
      const float* b = p.b.data + k * panel_columns;
      unrolled<vectors>([&](Count i) {
        const float* from = b + i / panel_vectors * panel_stride + i % panel_vectors * lanes;
        sums.at[i] = xsimd::fma(factor, Vec::load_unaligned(from), sums.at[i]);
      });
    }
    float* c = p.c + row * p.c_stride;
    unrolled<vectors>([&](Count i) { (sums.at[i] + 0.0F).store_unaligned(c + i * lanes); });
  }
}

/// In slices of so many `Panels`, and then in narrower ones.
template <Count Panels>
void sparse_slices(Product rest, Prefetcher& prefetcher) {
  constexpr Count columns = Panels * panel_columns;
  for (; rest.columns >= columns; rest.columns -= columns) {
    Product slice = rest;
    for (Count k = 0; k < rest.depth; k += slice_depth) {
      slice.depth = smaller(slice_depth, rest.depth - k);
      sparse_slice<Panels>(slice, prefetcher);
      slice.a.data += slice_depth;
      slice.b.data += slice_depth * panel_columns;
      slice.start = slice.c;
      slice.start_stride = slice.c_stride;
    }
    rest.b.data += Panels * rest.b.panel_stride;
    rest.c += columns;
    if (rest.start) rest.start += columns;
  }
  if constexpr (columns > sparse_columns)
    sparse_slices<Panels - 1>(rest, prefetcher);
  else if (rest.columns > 0)
    product(rest);
}

inline void sparse_product(const Product& p) {
  Prefetcher prefetcher(p.ahead, p.rows * ((p.depth + slice_depth - 1) / slice_depth));
  Product whole = p;
  whole.ahead = {};
  sparse_slices<slice_panels>(whole, prefetcher);
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
