// Vectors to and from bf16, which is the upper half of a float. xsimd has no conversion between
// integers of two widths, so these are the compiler's own vectors.
#pragma once

#include <cstdint>
#include <xsimd/xsimd.hpp>

#include "multiplier.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

/// A float that is rounded to bf16 whenever it is loaded.
struct [[gnu::may_alias]] Rounded {
  float value;
};

template <Count N>
struct Conversion {
  using Halves [[gnu::vector_size(2 * N)]] = std::uint16_t;
  using Bits [[gnu::vector_size(4 * N)]] = std::uint32_t;
  using Floats [[gnu::vector_size(4 * N)]] = float;
  using Batch = xsimd::make_sized_batch_t<float, N>;

  template <class Vector>
  static Vector read(const void* from) {
    Vector vector;
    __builtin_memcpy(static_cast<void*>(&vector), from, sizeof vector);
    return vector;
  }

  /// To the nearest, and ties to even, in the upper half. A NaN stays one, whatever its payload.
  static Bits rounded(Floats x) {
    const auto bits = read<Bits>(&x);
    const auto is_nan = x != x;  // NOLINT(misc-redundant-expression)
    return (bits + 0x7FFF + (bits >> 16 & 1)) | read<Bits>(&is_nan);
  }

  static Halves halves(const Bf16* from) { return read<Halves>(from); }
  static Halves halves(const float* from) {
    const auto x = read<Floats>(from);
#ifdef __AVX512BF16__
    if constexpr (N == 16)
      return __builtin_bit_cast(Halves, _mm512_cvtneps_pbh(x));
    else
      return __builtin_bit_cast(Halves, _mm256_cvtneps_pbh(x));
#else
    return __builtin_convertvector(rounded(x) >> 16, Halves);
#endif
  }

  static Bits extended(Halves low) { return __builtin_convertvector(low, Bits); }
  static Batch batch(Bits bits) { return read<Batch>(&bits); }

  static Batch load(const float* from) { return Batch::load_unaligned(from); }
  static Batch load(const Bf16* from) { return batch(extended(halves(from)) << 16); }
  static Batch load(const Rounded* from) { return batch(rounded(read<Floats>(from)) & 0xFFFF0000); }

  static void store(float* to, Batch value) { value.store_unaligned(to); }
  static void store(Bf16* to, Batch value) {
    const Halves narrow = halves(reinterpret_cast<const float*>(&value));
    __builtin_memcpy(to, &narrow, sizeof narrow);
  }
};

/// Calls `body` with the factor's data, as Bf16 or as `Wide`.
template <class Wide = float, class Body>
auto with_elements(const Factor& factor, Body body) {
  return factor.is_bf16 ? body(static_cast<const Bf16*>(factor.data))
                        : body(static_cast<const Wide*>(factor.data));
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
