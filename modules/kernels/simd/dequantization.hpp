// Reading the blocks of quantised weights.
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

inline Vec scale_of(const auto& block) {
  return {__builtin_bit_cast(float, std::uint32_t{block.scale} << 16)};
}

// These call `take(offset, values)` for each vector of a block, in order.

void for_vectors(const quantized::Q8Block& block, const auto& take) {
  const Vec scale = scale_of(block);
  unrolled<quantized::block_length / lanes>([&](Count i) {
    take(i * lanes, xsimd::to_float(load_bytes(block.levels + i * lanes)) * scale);
  });
}

void for_vectors(const quantized::Q4Block& block, const auto& take) {
  constexpr Count half = quantized::block_length / 2;
  const Vec scale = scale_of(block);
  const Vec spacing = scale * Vec(quantized::q4_spacing);
  const Vec offset = scale * xsimd::to_float(Integers(block.offset));
  const auto value_of = [&](Integers codes) {
    const Vec place = xsimd::to_float(codes) - Vec(quantized::q4_middle);
    return xsimd::fma(place, xsimd::fma(xsimd::abs(place), scale, spacing), offset);
  };
  Registers<half / lanes, Integers> both;
  unrolled<half / lanes>([&](Count i) { both.at[i] = load_bytes(block.codes + i * lanes); });
  unrolled<half / lanes>([&](Count i) { take(i * lanes, value_of(both.at[i] & Integers(15))); });
  unrolled<half / lanes>([&](Count i) { take(half + i * lanes, value_of(both.at[i] >> 4)); });
}

template <class Block>
void decode_blocks(BlockRun run, float* y) {
  const auto* block = static_cast<const Block*>(run.data);
  for (Count left = run.count; left > 0; --left, ++block, y += quantized::block_length) {
    fetch(block + run.ahead);
    for_vectors(*block, [&](Count offset, Vec values) { values.store_unaligned(y + offset); });
  }
}

template <class Block>
void dot_blocks(BlockRun run, Count stride, const float* a, float* c) {
  const auto* block = static_cast<const Block*>(run.data);
  Registers<dot_columns> sums;
  unrolled<dot_columns>([&](Count j) { sums.at[j] = Vec(0); });
  for (Count left = run.count; left > 0; --left, ++block, a += quantized::block_length)
    unrolled<dot_columns>([&](Count j) {
      fetch(block + j * stride + run.ahead);
      for_vectors(block[j * stride], [&](Count offset, Vec values) {
        sums.at[j] = xsimd::fma(Vec::load_unaligned(a + offset), values, sums.at[j]);
      });
    });
  unrolled<dot_columns>([&](Count j) { c[j] += xsimd::reduce_add(sums.at[j]); });
}

template <class Block>
inline constexpr Dequantizer dequantizer{decode_blocks<Block>, dot_blocks<Block>};

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
