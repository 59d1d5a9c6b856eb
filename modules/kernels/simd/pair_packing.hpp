// Copies of a product's factors as pairs of bf16. A left factor becomes rows of pairs, and a right
// one panels in which each column has a pair side by side with the next column's.
#pragma once

#include "lanes.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

/// The rows of a strip, the columns of a panel and the unit of depth. AMX holds such a square of
/// sums in four of its registers.
inline constexpr Count tile_side = 32;
inline constexpr Count unit_words = tile_side / 2;

constexpr Count padded(Count count) { return (count + tile_side - 1) / tile_side * tile_side; }

/// A matrix as lines of contiguous elements. Unless it is `Even`, it has zeros all around it.
template <class T, bool Even>
struct Lines {
  const T* data;
  Count count, length, stride;

  /// Up to a vector of elements, as bf16.
  auto halves(Count line, Count first) const {
    constexpr Count ahead = 16;  // lines, which are too short for the processor to guess
    const T* from = data + line * stride + first;
    if (Even || (line < count && first + lanes <= length)) [[likely]] {
      fetch(from + ahead * stride);
      return Conversion<lanes>::halves(from);
    }
    Registers<lanes, T> some{};
    if (line < count && first < length)
      __builtin_memcpy(some.at, from, (length - first) * sizeof(T));
    return Conversion<lanes>::halves(some.at);
  }
};

/// Calls `body` with the factor's Lines.
void with_lines(const Factor& of, auto body) {
  const bool by_rows = of.column_stride == 1;
  const Count count = by_rows ? of.rows : of.columns;
  const Count length = by_rows ? of.columns : of.rows;
  const Count stride = by_rows ? of.row_stride : of.column_stride;
  with_elements(of, [&]<class T>(const T* data) {
    if (count == padded(count) && length == padded(length))
      body(Lines<T, true>{data, count, length, stride});
    else
      body(Lines<T, false>{data, count, length, stride});
  });
}

// These two read Lines as rows of words.

/// The depth runs along the lines, so a pair is two neighbours.
template <class Lines>
struct PairsAlong {
  Lines lines;

  Count rows() const { return padded(lines.count); }
  Count words() const { return padded(lines.length) / 2; }
  Vec load(Count row, Count word) const {
    const Registers<2, Conversion<lanes>::Halves> both{
        {lines.halves(row, 2 * word), lines.halves(row, 2 * word + lanes)}};
    return Conversion<lanes>::read<Vec>(&both);
  }
};

/// The depth runs across them, so a pair comes from two lines.
template <class Lines>
struct PairsAcross {
  Lines lines;

  Count rows() const { return padded(lines.count) / 2; }
  Count words() const { return padded(lines.length); }
  Vec load(Count row, Count word) const {
    using To = Conversion<lanes>;
    return To::batch(To::extended(lines.halves(2 * row, word)) |
                     To::extended(lines.halves(2 * row + 1, word)) << 16);
  }
};

/// `place(row, word)` is where a word goes.
void copy_words(const auto from, const auto place) {
  for (Count row = 0; row < from.rows(); ++row)
    for (Count word = 0; word < from.words(); word += lanes)
      from.load(row, word).store_unaligned(place(row, word));
}

/// Here each row becomes a column.
void transpose_words(const auto from, const auto place) {
  for (Count row = 0; row < from.rows(); row += lanes)
    for (Count word = 0; word < from.words(); word += lanes) {
      Registers<lanes> square;
      unrolled<lanes>([&](Count i) { square.at[i] = from.load(row + i, word); });
      transpose(square);
      unrolled<lanes>([&](Count i) { square.at[i].store_unaligned(place(word + i, row)); });
    }
}

inline void pack_pair_panels(Factor b, float* panels, Count panel_stride) {
  const auto place = [=](Count pair, Count column) {
    return panels + column / tile_side * panel_stride + pair * tile_side + column % tile_side;
  };
  with_lines(b, [&]<class Lines>(Lines lines) {
    if (b.column_stride == 1)
      copy_words(PairsAcross<Lines>{lines}, place);
    else
      transpose_words(PairsAlong<Lines>{lines}, place);
  });
}

inline Strips pack_pair_strips(Factor a, float* space, Count row_words) {
  const auto place = [=](Count row, Count pair) { return space + row * row_words + pair; };
  with_lines(a, [&]<class Lines>(Lines lines) {
    if (a.column_stride == 1)
      copy_words(PairsAlong<Lines>{lines}, place);
    else
      transpose_words(PairsAcross<Lines>{lines}, place);
  });
  return {space, row_words, 1};
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
