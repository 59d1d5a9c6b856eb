module;
#include <boost/json.hpp>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <format>
#include <fstream>
#include <optional>
#include <string>
#include <utility>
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

void History::add(const UpdateReport& update, Bytes resident) {
  catch_up(update.step - 1);
  if (update.loss) loss_.add(update.step, *update.loss);
  if (update.validation) validation_.add(update.step, update.validation->loss);
  resident_.add(update.step, static_cast<double>(resident));
}

void History::catch_up(Index step) {
  const auto file = std::exchange(metrics_, std::nullopt);
  if (!file) return;
  boost::json::parse_options exactly;
  exactly.numbers = boost::json::number_precision::precise;
  std::ifstream lines(*file);
  for (std::string line; std::getline(lines, line);) {
    boost::system::error_code damaged;
    const boost::json::value update = boost::json::parse(line, damaged, {}, exactly);
    const auto number = [&](const char* pointer) -> std::optional<double> {
      const boost::json::value* found = update.find_pointer(pointer, damaged);
      if (found == nullptr || !found->is_number()) return std::nullopt;
      return found->to_number<double>();
    };
    const double at = number("/step").value_or(0);
    if (at < 1 || at > static_cast<double>(step)) continue;
    if (const auto loss = number("/loss")) loss_.add(static_cast<Index>(at), *loss);
    if (const auto loss = number("/validation_loss"))
      validation_.add(static_cast<Index>(at), *loss);
  }
}

std::string History::json() const {
  return std::format(R"({{"loss":{},"validation":{},"resident":{}}})", loss_.json(),
                     validation_.json(), resident_.json());
}

}  // namespace snug
