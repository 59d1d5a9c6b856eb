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

/// A matrix as lines of contiguous elements, with zeros all around it.
template <class T>
struct Lines {
  const T* data;
  Count count, length, stride;

  template <Count N>
  auto halves(Count line, Count first) const {
    constexpr Count ahead = 8;  // lines, which are too short for the processor to guess
    const T* from = data + line * stride + first;
    if (line < count && first + N <= length) [[likely]] {
      fetch(from + ahead * stride);
      return Conversion<N>::halves(from);
    }
    Registers<N, T> some{};
    if (line < count && first < length)
      __builtin_memcpy(some.at, from, (length - first) * sizeof(T));
    return Conversion<N>::halves(some.at);
  }
};

// These two read the Lines as rows of words.

/// The depth runs along the lines, so a pair is two neighbours.
template <class T>
struct PairsAlong {
  Lines<T> lines;

  Count rows() const { return padded(lines.count); }
  Count words() const { return padded(lines.length) / 2; }
  template <Count N>
  auto load(Count row, Count word) const {
    using To = Conversion<N>;
    const Registers<2, typename To::Halves> both{
        {lines.template halves<N>(row, 2 * word), lines.template halves<N>(row, 2 * word + N)}};
    return To::template read<typename To::Batch>(&both);
  }
};

/// The depth runs across them, so a pair comes from two lines.
template <class T>
struct PairsAcross {
  Lines<T> lines;

  Count rows() const { return padded(lines.count) / 2; }
  Count words() const { return padded(lines.length); }
  template <Count N>
  auto load(Count row, Count word) const {
    using To = Conversion<N>;
    return To::batch(To::extended(lines.template halves<N>(2 * row, word)) |
                     To::extended(lines.template halves<N>(2 * row + 1, word)) << 16);
  }
};

/// `place(row, word)` is where a word goes.
void copy_words(const auto from, const auto place) {
  for (Count row = 0; row < from.rows(); ++row)
    for (Count word = 0; word < from.words(); word += lanes)
      from.template load<lanes>(row, word).store_unaligned(place(row, word));
}

/// Here each row becomes a column.
void transpose_words(const auto from, const auto place) {
  constexpr Count side = square_side;
  for (Count row = 0; row < from.rows(); row += side)
    for (Count word = 0; word < from.words(); word += side) {
      Registers<side, Conversion<side>::Batch> square;
      unrolled<side>([&](Count i) { square.at[i] = from.template load<side>(row + i, word); });
      xsimd::transpose(square.at, square.at + side);
      unrolled<side>([&](Count i) { square.at[i].store_unaligned(place(word + i, row)); });
    }
}

inline void pack_pair_panels(Factor b, float* panels, Count panel_stride) {
  const auto place = [=](Count pair, Count column) {
    return panels + column / tile_side * panel_stride + pair * tile_side + column % tile_side;
  };
  with_elements(b, [&]<class T>(const T* data) {
    if (b.column_stride == 1)
      copy_words(PairsAcross<T>{{data, b.rows, b.columns, b.row_stride}}, place);
    else
      transpose_words(PairsAlong<T>{{data, b.columns, b.rows, b.column_stride}}, place);
  });
}

inline Strips pack_pair_strips(Factor a, float* space, Count row_words) {
  const auto place = [=](Count row, Count pair) { return space + row * row_words + pair; };
  with_elements(a, [&]<class T>(const T* data) {
    if (a.column_stride == 1)
      copy_words(PairsAlong<T>{{data, a.rows, a.columns, a.row_stride}}, place);
    else
      transpose_words(PairsAcross<T>{{data, a.columns, a.rows, a.column_stride}}, place);
  });
  return {space, tile_side * row_words, row_words, 1};
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
