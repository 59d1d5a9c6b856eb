// There is one encoder for all instruction sets, so a model is quantised alike on every machine.
module;
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>

#include "quantized.hpp"

module snug.core;

namespace snug {
namespace {

using namespace quantized;
using Values = std::span<const float, block_length>;

static_assert(block_length == quantized_block_length);
static_assert(size_of(DType::Q8) == sizeof(Q8Block) && size_of(DType::Q4) == sizeof(Q4Block));

/// Blocks of smaller values become zeros, so that no scale is denormal or has no inverse.
constexpr float negligible = 1e-30F;

struct Range {
  float middle;
  float radius;

  float magnitude() const { return std::abs(middle) + radius; }
};

/// As a tree, which the compiler may vectorise although floats do not associate.
template <std::size_t N, class Combine>
float fold(std::span<const float, N> values, Combine combine) {
  if constexpr (N == 1) {
    return values[0];
  } else {
    std::array<float, N / 2> pairs;
    for (std::size_t i = 0; i < N / 2; ++i) pairs[i] = combine(values[i], values[i + N / 2]);
    return fold<N / 2>(pairs, combine);
  }
}

float sum_of(Values values) { return fold(values, std::plus{}); }

Range range_of(Values values) {
  const float low = fold(values, [](float a, float b) { return a < b ? a : b; }) / 2;
  const float high = fold(values, [](float a, float b) { return a > b ? a : b; }) / 2;
  return {high + low, high - low};
}

std::uint16_t to_bf16(float value) {
  std::uint16_t bits = 0;
  encode_bf16({&value, 1}, reinterpret_cast<std::byte*>(&bits), 0);
  return bits;
}

constexpr float largest_byte = 127;

std::int8_t to_byte(float value) {
  return static_cast<std::int8_t>(
      std::clamp(value + std::copysign(0.5F, value), -largest_byte, largest_byte));
}

// Eight bits: evenly spaced levels, up to the largest magnitude.

float level_at(const Q8Block& block, Index at) { return block.levels[at]; }

Q8Block q8_block(Values values) {
  const float magnitude = range_of(values).magnitude();
  if (magnitude < negligible) return {};
  Q8Block block{to_bf16(magnitude / largest_byte)};
  const float inverse = 1 / from_bf16(block.scale);
  for (int i = 0; i < block_length; ++i) block.levels[i] = to_byte(values[i] * inverse);
  return block;
}

// Four bits: the scale and the offset are searched for. Each trial lays the levels over the block's
// range in its own way, rounds the values to them, and fits a line to that by least squares.

constexpr float level_of(int code) {
  const float place = static_cast<float>(code) - q4_middle;
  return place * ((place < 0 ? -place : place) + q4_spacing);
}

constexpr float top = level_of(15);

constexpr int nearest_code(float level) {
  int code = 0;
  while (code < 15 && 2 * level > level_of(code) + level_of(code + 1)) ++code;
  return code;
}

/// By twice the distance from the lowest level, since two levels meet at a multiple of a half.
constexpr auto nearest_codes = [] {
  std::array<std::uint8_t, static_cast<std::size_t>(4 * top) + 1> codes{};
  for (std::size_t i = 0; i < codes.size(); ++i)
    codes[i] = static_cast<std::uint8_t>(nearest_code((static_cast<float>(i) + 0.5F) / 2 - top));
  return codes;
}();

using Trials = std::array<float, 8>;

/// Where each trial has its lowest and its highest level, for a range from -1 to 1.
constexpr Trials trial_lows{-1, -0.92F, -1, -1.08F, -1, -0.92F, -1.08F, -0.92F};
constexpr Trials trial_highs{1, 1, 0.92F, 1, 1.08F, 0.92F, 0.92F, 1.08F};

/// The level that each trial gives a value, by so many steps from the middle of the range to either
/// end. One lookup then rounds a value for all trials.
constexpr int steps = 128;
constexpr auto trial_levels = [] {
  std::array<Trials, 2 * steps + 1> levels{};
  for (int step = -steps; step <= steps; ++step)
    for (std::size_t trial = 0; trial < trial_lows.size(); ++trial) {
      const float low = trial_lows[trial];
      const float high = trial_highs[trial];
      const float x = static_cast<float>(step) / steps;
      levels[step + steps][trial] =
          level_of(nearest_code(top * (2 * x - low - high) / (high - low)));
    }
  return levels;
}();

/// The values are about `value + scale * (their level - level)`.
struct Line {
  float scale;
  float value;
  float level;
};

Line best_line(Values values, Values importance, Range range) {
  // x is a value's place in the range, from -1 to 1. All sums are weighted.
  std::array<int, block_length> places;
  std::array<float, block_length> weighted;
  const float inverse = 1 / range.radius;
  for (int i = 0; i < block_length; ++i) {
    const float x = (values[i] - range.middle) * inverse;
    places[i] = static_cast<int>(x * steps + (steps + 0.5F));
    weighted[i] = importance[i] * x;
  }
  const float total = sum_of(importance);
  const float xs = sum_of(weighted);
  Trials levels{};
  Trials squares{};
  Trials products{};
  for (int i = 0; i < block_length; ++i) {
    const Trials& rounded = trial_levels[places[i]];
    for (std::size_t trial = 0; trial < rounded.size(); ++trial) {
      const float term = importance[i] * rounded[trial];
      levels[trial] += term;
      squares[trial] += term * rounded[trial];
      products[trial] += weighted[i] * rounded[trial];
    }
  }
  // A slight pull towards the range's own slope decides it where all values have one level.
  constexpr float pull = 256;
  Trials slopes;
  Trials explained;  // of the variance of x; the rest is the error
  for (std::size_t trial = 0; trial < slopes.size(); ++trial) {
    const float mean = levels[trial] / total;
    const float covariance = products[trial] - mean * xs + pull / top;
    slopes[trial] = covariance / (squares[trial] - mean * levels[trial] + pull);
    explained[trial] = covariance * slopes[trial];
  }
  const auto best = std::ranges::max_element(explained) - explained.begin();
  return {slopes[best] * range.radius, range.middle + xs / total * range.radius,
          levels[best] / total};
}

float level_at(const Q4Block& block, Index at) {
  constexpr int half = block_length / 2;
  return level_of(block.codes[at % half] >> (at < half ? 0 : 4) & 15) +
         static_cast<float>(block.offset);
}

Q4Block q4_block(Values values, Values importance) {
  Range range = range_of(values);
  if (range.magnitude() < negligible) return {};
  // The offset must reach the middle, with some room for the trials.
  range.radius = std::clamp(std::abs(range.middle) * (1.125F * top / largest_byte), range.radius,
                            std::numeric_limits<float>::max());
  const Line line = best_line(values, importance, range);
  Q4Block block{to_bf16(line.scale)};
  const float inverse = 1 / from_bf16(block.scale);
  block.offset = to_byte(line.value * inverse - line.level);

  const float lowest = static_cast<float>(block.offset) - top;
  std::array<int, block_length> halves;
  for (int i = 0; i < block_length; ++i)
    halves[i] = static_cast<int>(2 * std::clamp(values[i] * inverse - lowest, 0.0F, 2 * top));
  for (int i = 0; i < block_length / 2; ++i)
    block.codes[i] = static_cast<std::uint8_t>(nearest_codes[halves[i]] |
                                               nearest_codes[halves[i + block_length / 2]] << 4);
  return block;
}

template <class Block>
void decode_blocks(const std::byte* data, Index first, std::span<float> values) {
  for (float& value : values) {
    const Block& block = reinterpret_cast<const Block*>(data)[first / block_length];
    value = level_at(block, first++ % block_length) * from_bf16(block.scale);
  }
}

/// Calls `take` with the values of each block. Zeros fill the last.
template <class Take>
void for_blocks(std::span<const float> values, const Take& take) {
  for (; values.size() >= block_length; values = values.subspan(block_length))
    take(values.first<block_length>());
  if (values.empty()) return;
  std::array<float, block_length> padded{};
  std::ranges::copy(values, padded.begin());
  take(padded);
}

}  // namespace

void decode_q8(const std::byte* data, Index first, std::span<float> values) {
  decode_blocks<Q8Block>(data, first, values);
}

void encode_q8(std::span<const float> values, std::byte* data, Index first) {
  Q8Block* next = reinterpret_cast<Q8Block*>(data) + first / block_length;
  for_blocks(values, [&](Values own) { *next++ = q8_block(own); });
}

void decode_q4(const std::byte* data, Index first, std::span<float> values) {
  decode_blocks<Q4Block>(data, first, values);
}

void encode_q4(std::span<const float> values, std::byte* data, Index first) {
  encode_weighted_q4(values, std::array{1.0F}, 0, data + bytes_of(DType::Q4, first));
}

void encode_weighted_q4(std::span<const float> values, std::span<const float> importance,
                        Index column, std::byte* blocks) {
  auto* next = reinterpret_cast<Q4Block*>(blocks);
  const Index width = std::ssize(importance);
  std::array<float, block_length> wrapped;  // for a block that runs on into the next row
  for_blocks(values, [&](Values own) {
    const bool wraps = column + block_length > width;
    for (Index i = 0; wraps && i < block_length; ++i) wrapped[i] = importance[(column + i) % width];
    *next++ =
        q4_block(own, wraps ? Values(wrapped) : importance.subspan(column).first<block_length>());
    column = (column + block_length) % width;
  });
}

}  // namespace snug
