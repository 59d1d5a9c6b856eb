module;
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

module snug.core;

namespace snug {
namespace {

int checked_rank(Index rank) {
  if (rank > Shape::max_rank)
    throw InputError("a tensor has " + std::to_string(rank) +
                     " axes, counting that of the samples; the limit is " +
                     std::to_string(Shape::max_rank));
  return static_cast<int>(rank);
}

/// A number is finite unless its `exponent` is all ones. It never stops early, so it vectorises.
template <class Bits>
bool has_finite_exponents(const TensorView& tensor, Bits exponent) {
  Bits found = 0;
  for (Index i = 0, count = tensor.elements(); i < count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, tensor.data + i * sizeof bits, sizeof bits);
    found |= (bits & exponent) == exponent ? 1 : 0;
  }
  return found == 0;
}

}  // namespace

Shape::Shape(std::span<const Index> extents) : rank_(checked_rank(std::ssize(extents))) {
  std::ranges::copy(extents, extents_.begin());
}

Index Shape::elements() const {
  Index count = 1;
  for (const Index extent : extents()) count = checked_multiply(count, extent);
  return count;
}

Shape Shape::with_front(Index extent) const {
  Shape longer;
  longer.rank_ = checked_rank(rank_ + 1);
  longer.extents_[0] = extent;
  std::copy_n(extents_.begin(), max_rank - 1, longer.extents_.begin() + 1);
  return longer;
}

Shape Shape::with_back(Index extent) const {
  Shape longer = *this;
  longer.rank_ = checked_rank(rank_ + 1);
  longer[-1] = extent;
  return longer;
}

bool all_finite(const TensorView& tensor) {
  if (tensor.dtype == DType::BF16) return has_finite_exponents<std::uint16_t>(tensor, 0x7F80);
  return tensor.dtype != DType::F32 || has_finite_exponents<std::uint32_t>(tensor, 0x7F80'0000);
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const Index extent : shape.extents())
    text += (text.size() > 1 ? ", " : "") + std::to_string(extent);
  return text + "]";
}

}  // namespace snug
