module;
#include <algorithm>
#include <array>
#include <span>

module snug.weights;

namespace snug::data {
namespace {

/// Each sum runs over the rank in order, and the `Width` of them are side by side in registers.
template <Index Width>
void add_columns(const LowRank& change, const float* row, Index column, float* values) {
  std::array<float, Width> sums{};
  for (Index r = 0; r < change.rank; ++r) {
    const float* right = &change.right[r * change.columns() + column];
    for (Index i = 0; i < Width; ++i) sums[i] += row[r] * right[i];
  }
  for (Index i = 0; i < Width; ++i) values[i] += change.scale * sums[i];
}

}  // namespace

void LowRank::add_to(Index first, std::span<float> values) const {
  constexpr Index block = 32;
  for (Index at = 0; at < std::ssize(values);) {
    const float* row = &left[(first + at) / columns() * rank];
    Index column = (first + at) % columns();
    const Index end = std::min(at + columns() - column, std::ssize(values));
    for (; at + block <= end; at += block, column += block)
      add_columns<block>(*this, row, column, &values[at]);
    for (; at < end; ++at, ++column) add_columns<1>(*this, row, column, &values[at]);
  }
}

}  // namespace snug::data
