module;
#include <cmath>
#include <cstddef>
#include <format>
#include <string>
#include <vector>

module snug.charts;

namespace snug {

void Series::add(Index step, double value) {
  constexpr std::size_t most_points = 1024;
  if (!std::isfinite(value)) return;
  if (points_.size() == most_points && points_.back().count == per_point_) {
    for (std::size_t i = 0; i < most_points / 2; ++i) {
      const Sums& a = points_[2 * i];
      const Sums& b = points_[2 * i + 1];
      points_[i] = {a.steps + b.steps, a.values + b.values, a.count + b.count};
    }
    points_.resize(most_points / 2);
    per_point_ *= 2;
  }
  if (points_.empty() || points_.back().count == per_point_) points_.emplace_back();
  Sums& last = points_.back();
  last = {last.steps + static_cast<double>(step), last.values + value, last.count + 1};
}

std::string Series::json() const {
  std::string text;
  for (const auto& [steps, values, count] : points_)
    text += std::format("{}[{},{}]", text.empty() ? "" : ",", steps / static_cast<double>(count),
                        values / static_cast<double>(count));
  return '[' + text + ']';
}

}  // namespace snug
