// To add a dtype, give it an enumerator and a row, and write the row's two functions.
module;
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

export module snug.core:dtype;

import :bytes;

namespace snug {

template <class T>
void decode_plain(const std::byte* data, Index first, std::span<float> values) {
  for (const T* from = reinterpret_cast<const T*>(data) + first; float& value : values)
    value = static_cast<float>(*from++);
}

template <class T>
void encode_plain(std::span<const float> values, std::byte* data, Index first) {
  for (T* to = reinterpret_cast<T*>(data) + first; const float value : values)
    *to++ = static_cast<T>(value);
}

void decode_bf16(const std::byte* data, Index first, std::span<float> values);
void encode_bf16(std::span<const float> values, std::byte* data, Index first);
void decode_q8(const std::byte* data, Index first, std::span<float> values);
void encode_q8(std::span<const float> values, std::byte* data, Index first);
void decode_q4(const std::byte* data, Index first, std::span<float> values);
void encode_q4(std::span<const float> values, std::byte* data, Index first);

}  // namespace snug

export namespace snug {

/// Q8 and Q4 are for frozen matrices in memory, and no file has them; see quantized.hpp.
enum class DType : std::uint8_t { F32, I32, I64, BF16, I8, U8, U16, Q8, Q4 };

/// Blocks run through a tensor's elements with no regard for its rows.
inline constexpr Index quantized_block_length = 32;

/// Elements are stored in blocks, which a plain dtype has one element long.
struct DTypeTraits {
  const char* name;  ///< as in safetensors
  bool is_float;
  Index block_length;
  Bytes block_bytes;
  /// Any run of elements, from number `first` on.
  void (*decode)(const std::byte* data, Index first, std::span<float> values);
  /// Whole blocks, or a tensor's last elements, of values that are in the dtype's range.
  void (*encode)(std::span<const float> values, std::byte* data, Index first);
};

inline constexpr std::array dtype_traits{
    DTypeTraits{"F32", true, 1, 4, decode_plain<float>, encode_plain<float>},
    DTypeTraits{"I32", false, 1, 4, decode_plain<std::int32_t>, encode_plain<std::int32_t>},
    DTypeTraits{"I64", false, 1, 8, decode_plain<std::int64_t>, encode_plain<std::int64_t>},
    DTypeTraits{"BF16", true, 1, 2, decode_bf16, encode_bf16},
    DTypeTraits{"I8", false, 1, 1, decode_plain<std::int8_t>, encode_plain<std::int8_t>},
    DTypeTraits{"U8", false, 1, 1, decode_plain<std::uint8_t>, encode_plain<std::uint8_t>},
    DTypeTraits{"U16", false, 1, 2, decode_plain<std::uint16_t>, encode_plain<std::uint16_t>},
    DTypeTraits{"Q8", false, quantized_block_length, 34, decode_q8, encode_q8},
    DTypeTraits{"Q4", false, quantized_block_length, 19, decode_q4, encode_q4},
};

constexpr const DTypeTraits& traits_of(DType dtype) {
  return dtype_traits[static_cast<std::size_t>(dtype)];
}

constexpr bool is_quantized(DType dtype) { return traits_of(dtype).block_length > 1; }

/// Of one block.
constexpr Bytes size_of(DType dtype) { return traits_of(dtype).block_bytes; }

/// Throws InputError on overflow.
inline Bytes bytes_of(DType dtype, Index elements) {
  return checked_multiply(divide_up(elements, traits_of(dtype).block_length), size_of(dtype));
}

inline constexpr float most_importance = 1000;

/// Encodes elements of a matrix as Q4, from one in that `column` on. Each column's squared errors
/// count as much as its `importance` says, which is from 1 to `most_importance`.
void encode_weighted_q4(std::span<const float> values, std::span<const float> importance,
                        Index column, std::byte* blocks);

/// A BF16 is the upper half of an F32.
constexpr float from_bf16(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

}  // namespace snug
