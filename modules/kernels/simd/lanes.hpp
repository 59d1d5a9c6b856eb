// Loops over vectors. Everything here is compiled once per instruction set, each time into a
// namespace of its own (SNUG_SIMD_NAMESPACE), so the linker cannot mix up the copies.
#pragma once

#include <type_traits>
#include <xsimd/xsimd.hpp>

#include "bf16.hpp"
#include "table.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

using Vec = xsimd::batch<float>;
using Words = xsimd::batch<std::uint32_t>;

inline constexpr Count lanes = Vec::size;

/// Not std::min, which the linker could share between instruction sets.
constexpr Count smaller(Count a, Count b) { return a < b ? a : b; }

/// Nor std::array.
template <Count N, class T = Vec>
struct Registers {
  T at[N];  // NOLINT(modernize-avoid-c-arrays)
};

/// Calls `body(i)` for each i below N, in line, so that i is a constant there.
template <Count N, class Body>
[[gnu::always_inline, gnu::flatten]] inline void unrolled(const Body& body) {
  if constexpr (N > 0) {
    unrolled<N - 1>(body);
    body(N - 1);
  }
}

inline constexpr Count line_floats = 16;

/// Asks for a cache line, as far as the second cache. Any address will do.
inline void fetch(const void* line) { __builtin_prefetch(line, 0, 2); }

inline Words lane_numbers() {
  alignas(64) static constexpr std::array<std::uint32_t, 16> numbers{0, 1, 2,  3,  4,  5,  6,  7,
                                                                     8, 9, 10, 11, 12, 13, 14, 15};
  return Words::load_aligned(numbers.data());
}

/// Makes each vector a column of the square.
inline void transpose(Registers<lanes>& square) {
#ifdef __AVX512F__  // for which xsimd goes through memory
  unrolled<4>([&](Count) {
    const Registers<lanes> was = square;
    unrolled<lanes / 2>([&](Count i) {
      const auto a = was.at[i].data;
      const auto b = was.at[i + lanes / 2].data;
      square.at[2 * i] =
          __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      square.at[2 * i + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13,
                                                     29, 14, 30, 15, 31);
    });
  });
#else
  xsimd::transpose(square.at, square.at + lanes);
#endif
}

/// The first `count` of N elements as floats, and then zeros.
template <Count N, class T>
auto load_first(const T* from, Count count) {
  Registers<N, T> some{};
  __builtin_memcpy(some.at, from, count * sizeof(T));
  return Conversion<N>::load(some.at);
}

/// Arrays whose elements are converted as they are loaded.
template <class T>
concept Converted = std::is_class_v<T>;

/// A whole vector at an offset into any array.
struct Whole {
  Count offset;

  template <class T>
  auto load(const T* array) const {
    if constexpr (Converted<T>)
      return Conversion<lanes>::load(array + offset);
    else
      return xsimd::batch<T>::load_unaligned(array + offset);
  }
  void store(Bf16* array, Vec value) const { Conversion<lanes>::store(array + offset, value); }
  template <class T>
  void store(T* array, xsimd::batch<T> value) const {
    value.store_unaligned(array + offset);
  }
  static Vec or_else(Vec value, float /*filler*/) { return value; }
};

/// The few elements left at the end. They take the same arithmetic as the rest, so a value does
/// not depend on where a range was cut.
struct Tail {
  Count offset;
  Count count;

  template <class T>
  auto load(const T* array) const {
    Registers<Converted<T> ? lanes : sizeof(Vec) / sizeof(T), T> some{};
    __builtin_memcpy(some.at, array + offset, count * sizeof(T));
    return Whole{0}.load(some.at);
  }
  void store(Bf16* array, Vec value) const {
    Registers<lanes, Bf16> some;
    Whole{0}.store(some.at, value);
    __builtin_memcpy(array + offset, some.at, count * sizeof(Bf16));
  }
  template <class T>
  void store(T* array, xsimd::batch<T> value) const {
    __builtin_memcpy(array + offset, &value, count * sizeof(T));
  }
  /// Puts `filler` in the lanes past the end.
  Vec or_else(Vec value, float filler) const {
    const auto inside = lane_numbers() < Words(static_cast<std::uint32_t>(count));
    return xsimd::select(xsimd::batch_bool_cast<float>(inside), value, Vec(filler));
  }
};

template <class T = float, class Body>
void for_lanes(Count n, Body body) {
  constexpr Count step = xsimd::batch<T>::size;
  Count offset = 0;
  for (; offset + step <= n; offset += step) body(Whole{offset});
  if (offset < n) body(Tail{offset, n - offset});
}

/// Keeps two sums, so that one addition need not wait for the last.
template <class Term>
float sum_lanes(Count n, Term term) {
  Vec even(0);
  Vec odd(0);
  Count offset = 0;
  for (; offset + 2 * lanes <= n; offset += 2 * lanes) {
    even += term(Whole{offset});
    odd += term(Whole{offset + lanes});
  }
  if (offset + lanes <= n) {
    even += term(Whole{offset});
    offset += lanes;
  }
  if (const Tail tail{offset, n - offset}; tail.count > 0) odd += tail.or_else(term(tail), 0);
  return xsimd::reduce_add(even + odd);
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
