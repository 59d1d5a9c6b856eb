// Loops over vectors. Everything here is compiled once per instruction set, each time into a
// namespace of its own (SNUG_SIMD_NAMESPACE), so the linker cannot mix up the copies.
#pragma once

#include <xsimd/xsimd.hpp>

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
inline void fetch(const float* line) { __builtin_prefetch(line, 0, 2); }

inline Words lane_numbers() {
  alignas(64) static constexpr std::array<std::uint32_t, 16> numbers{0, 1, 2,  3,  4,  5,  6,  7,
                                                                     8, 9, 10, 11, 12, 13, 14, 15};
  return Words::load_aligned(numbers.data());
}

/// A whole vector at an offset into any array.
struct Whole {
  Count offset;

  template <class T>
  xsimd::batch<T> load(const T* array) const {
    return xsimd::batch<T>::load_unaligned(array + offset);
  }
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
  xsimd::batch<T> load(const T* array) const {
    xsimd::batch<T> value(0);
    __builtin_memcpy(static_cast<void*>(&value), array + offset, count * sizeof(T));
    return value;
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
