module;
#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

module snug.snapshots;

import :importance;

namespace snug {
namespace {

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

void ColumnImportance::add(std::span<const float> values) {
  while (!values.empty()) {
    const Index count = std::min(std::ssize(values), std::ssize(squares_) - next_column_);
    for (Index i = 0; i < count; ++i) {
      const double square = double{values[i]} * values[i];
      squares_[next_column_ + i] += square;
      fourth_powers_[next_column_ + i] += square * square;
    }
    values = values.subspan(count);
    next_column_ = (next_column_ + count) % std::ssize(squares_);
  }
}

std::vector<float> ColumnImportance::result() const {
  const double usual_squares = median_of(squares_);
  const double usual_fourth_powers = median_of(fourth_powers_);
  std::vector<float> importance(squares_.size(), 1);
  if (usual_squares == 0) return importance;
  for (std::size_t column = 0; column < importance.size(); ++column) {
    if (squares_[column] == 0) continue;
    const double smallness = usual_squares / squares_[column];
    const double peakedness = fourth_powers_[column] / usual_fourth_powers;
    importance[column] = static_cast<float>(std::clamp<double>(
        std::max(smallness * smallness * smallness, peakedness), 1, most_importance));
  }
  return importance;
}

}  // namespace snug
