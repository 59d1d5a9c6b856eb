module;
#include <bit>
#include <cstdint>
#include <optional>
#include <utility>

module snug.dataset;

namespace snug::data {

// A Feistel network permutes the numbers of 2 x `half` bits. Applying it until the result is in
// range permutes the smaller range.
Index Order::operator[](Index position) const {
  if (!key_) return position;
  constexpr int rounds = 8;
  const auto half = (std::bit_width(static_cast<std::uint64_t>(size_)) + 2) / 2;
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  std::uint64_t value = position;
  do {
    std::uint64_t left = value >> half;
    std::uint64_t right = value & mask;
    for (int round = 0; round < rounds; ++round)
      left = std::exchange(right, left ^ (key_->fork(right * rounds + round).bits() & mask));
    value = left << half | right;
  } while (std::cmp_greater_equal(value, size_));
  return static_cast<Index>(value);
}

}  // namespace snug::data
