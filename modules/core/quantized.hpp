// The blocks of the quantised dtypes. This is a plain header because the vector routines, which can
// import nothing, decode them too.
//
// A value is its level times its block's scale. Both have so few bits that all steps of decoding
// are exact in float32, so every decoder gives the same values.
#pragma once

#include <cstdint>

namespace snug::quantized {

inline constexpr int block_length = 32;

// NOLINTBEGIN(modernize-avoid-c-arrays): instruction sets must share no function of std::array.

struct Q8Block {
  std::uint16_t scale;  ///< a bf16
  std::int8_t levels[block_length];
};

/// A code from 0 to 15 is at the place p = code - q4_middle, and stands for the level
/// p (|p| + q4_spacing) + offset. So the levels are closest in the middle, where most weights are.
struct [[gnu::packed]] Q4Block {
  std::uint16_t scale;  ///< a bf16
  std::int8_t offset;
  std::uint8_t codes[block_length / 2];  ///< the first half's in the low bits, the second's above
};

// NOLINTEND(modernize-avoid-c-arrays)

inline constexpr float q4_middle = 7.5F;
inline constexpr float q4_spacing = 16;

}  // namespace snug::quantized
