// Blocks of quantised weights to floats.
#pragma once

#include <cstdint>

#include "lanes.hpp"
#include "quantized.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

using Integers = xsimd::batch<std::int32_t>;

template <class Byte>
Integers load_bytes(const Byte* from) {
  using Bytes [[gnu::vector_size(lanes)]] = Byte;
  using Wide [[gnu::vector_size(4 * lanes)]] = std::int32_t;
  const Wide wide = __builtin_convertvector(Conversion<lanes>::read<Bytes>(from), Wide);
  return Conversion<lanes>::read<Integers>(&wide);
}

inline void dequantize(const quantized::Q8Block& block, Vec scale, float* y) {
  for (Count i = 0; i < quantized::block_length; i += lanes)
    (xsimd::to_float(load_bytes(block.levels + i)) * scale).store_unaligned(y + i);
}

inline void dequantize(const quantized::Q4Block& block, Vec scale, float* y) {
  constexpr Count half = quantized::block_length / 2;
  const Vec spacing = scale * Vec(quantized::q4_spacing);
  const Vec offset = scale * xsimd::to_float(Integers(block.offset));
  const auto value_of = [&](Integers codes) {
    const Vec place = xsimd::to_float(codes) - Vec(quantized::q4_middle);
    return xsimd::fma(place, xsimd::fma(xsimd::abs(place), scale, spacing), offset);
  };
  for (Count i = 0; i < half; i += lanes) {
    const Integers both = load_bytes(block.codes + i);
    value_of(both & Integers(15)).store_unaligned(y + i);
    value_of(both >> 4).store_unaligned(y + half + i);
  }
}

template <class Block>
void dequantize_blocks(const void* blocks, Count count, Count ahead, float* y) {
  const auto* block = static_cast<const Block*>(blocks);
  for (; count > 0; --count, ++block, y += quantized::block_length) {
    fetch(block + ahead);
    dequantize(*block, Vec(__builtin_bit_cast(float, std::uint32_t{block->scale} << 16)), y);
  }
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
