// The routines of a matrix product, of which there is a set for each kind of arithmetic. A product
// is made in tiles: a strip of rows of the left factor, times a panel of columns of the right one.
//
// A packed factor consists of words of 32 bits. A word is a float, or else two bf16 that follow
// each other in depth. Its type is float in both cases, and its strides and depth count words.
#pragma once

#include <cstdint>

namespace snug::simd {

using Count = std::int64_t;

struct Bf16 {
  std::uint16_t bits;
};

/// The rows of a strip of floats.
inline constexpr Count float_strip_rows = 6;
/// Every instruction set's vector divides the first of these, and every panel the second.
inline constexpr Count widest_vector = 16;
inline constexpr Count widest_panel = 64;

/// A matrix of floats or of Bf16. One of its strides is 1.
struct Factor {
  const void* data;
  bool is_bf16;
  Count rows, columns, row_stride, column_stride;
};

/// A left factor, packed or in place.
struct Strips {
  const float* data;
  Count row_stride, depth_stride;
};

/// A right factor. Its rows must be readable up to a whole number of vectors.
struct Panels {
  const float* data;
  Count panel_stride, depth_stride;
};

/// Runs of bytes, a stride apart.
struct Region {
  const void* data;
  Count runs, run_bytes, stride;
};

struct Regions {
  const Region* data = nullptr;
  Count count = 0;
};

/// c = start + a b, for a b that is in the cache. Each sum goes on from its start in the order of
/// the depth, so cutting the depth changes no bit.
struct Product {
  Count rows, columns, depth;
  Strips a;
  Panels b;
  float* c;
  Count c_stride;
  const float* start = nullptr;  ///< null for zeros
  Count start_stride = 0;
  bool distant = false;  ///< a and c may be outside the cache, so fetch them ahead
  /// Stores -0 as 0, so that skipping terms of zero changes no bit. Pairs ignore it.
  bool positive_zeros = false;
  Regions ahead;  ///< what the caller will want next, to be fetched meanwhile
};

/// Of b at a time, in a product that does not pack it: each is a stream of its own from memory.
inline constexpr Count dot_columns = 4;

/// c += a b, for an a and a c whose rows are contiguous.
struct UnpackedProduct {
  Count rows;
  const float* a;
  Count a_stride;
  Factor b;
  float* c;
  Count c_stride;
};

struct Multiplier {
  Count strip_rows, panel_columns;
  Count per_word;    ///< the elements in a word
  Count depth_unit;  ///< packing pads the depth with zeros to a multiple of so many elements
  /// The largest block of b, in elements. It takes a little over half of the usual second cache.
  Count block_depth, block_columns;

  void (*pack_panels)(Factor b, float* panels, Count panel_stride);
  /// A strip takes `row_words` for each of its rows.
  Strips (*pack_strips)(Factor a, float* space, Count row_words);
  void (*product)(const Product& product);
  /// The same, but it skips the zeros of a, whose rows are contiguous. It needs `positive_zeros`,
  /// and a b that is packed and finite. Null for pairs.
  void (*sparse_product)(const Product& product) = nullptr;
  Count sparse_columns = 0;  ///< the fewest for which it skips any
};

/// These multiply pairs of bf16. The first has the same bits as the second, on any processor.
extern const Multiplier emulated_bf16;
extern const Multiplier avx512_bf16;
extern const Multiplier amx_bf16;

}  // namespace snug::simd
