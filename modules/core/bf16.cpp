module;
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

module snug.core;

namespace snug {

void decode_bf16(const std::byte* data, Index first, std::span<float> values) {
  const auto* from = reinterpret_cast<const std::uint16_t*>(data) + first;
  std::transform(from, from + values.size(), values.begin(), from_bf16);
}

/// Rounds to the nearest, and ties to even.
void encode_bf16(std::span<const float> values, std::byte* data, Index first) {
  std::ranges::transform(values, reinterpret_cast<std::uint16_t*>(data) + first, [](float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    return static_cast<std::uint16_t>(std::isnan(value) ? 0x7FC0
                                                        : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
  });
}

}  // namespace snug
