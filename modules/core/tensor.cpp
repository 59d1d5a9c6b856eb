module;
#include <algorithm>
#include <array>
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

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const Index extent : shape.extents())
    text += (text.size() > 1 ? ", " : "") + std::to_string(extent);
  return text + "]";
}

}  // namespace snug
