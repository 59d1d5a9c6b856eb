module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

module snug.tables:totals;

import :sheet;

namespace snug::data {

/// Watches for a spreadsheet's last row of totals, which would pass for one more sample.
class TotalsWatch {
 public:
  TotalsWatch(const Sheet& sheet, const std::vector<std::size_t>& numeric)
      : sheet_(sheet),
        first_numeric_(numeric.empty() ? 0 : numeric.front()),
        sums_(numeric.size()) {
    std::vector<bool> is_numeric(sheet.width());
    for (const std::size_t column : numeric) is_numeric[column] = true;
    for (std::size_t column = 0; column < sheet.width(); ++column)
      if (!is_numeric[column]) others_.push_back(column);
  }

  /// Takes the cells in the numeric columns of the sheet's current row.
  void add(std::span<const float> values) {
    suspect_.reset();
    if (sums_match(values)) suspect_ = sheet_.place(first_numeric_);
    // A word that other rows have too is just a value.
    for (const std::size_t column : others_)
      if (!word_seen_ && says_total(sheet_.row()[column])) {
        word_seen_ = true;
        if (addends_ >= 2) suspect_ = sheet_.place(column);
      }
    for (std::size_t i = 0; i < values.size(); ++i) sums_[i] += values[i];
    if (std::ranges::any_of(values, [](float value) { return value != 0; })) ++addends_;
  }

  void finish() const {
    if (suspect_)
      sheet_.refuse(*suspect_,
                    "this looks like a row of totals; remove it, or move it up if it is a sample");
  }

 private:
  bool sums_match(std::span<const float> values) const {
    // Fewer rows add up by chance: the last inputs of XOR are the sum of the others.
    constexpr std::size_t least_addends = 4;
    constexpr double rounding = 1e-3;  // a spreadsheet adds more digits than it shows
    return addends_ >= least_addends &&
           std::ranges::equal(values, sums_,
                              [](float value, double sum) {
                                return std::abs(value - sum) <= rounding * std::abs(sum);
                              }) &&
           // Zeros and ones, or signs, often sum to one more row of their kind.
           std::ranges::any_of(values,
                               [](float value) { return value != 0 && std::abs(value) != 1; });
  }

  const Sheet& sheet_;
  std::size_t first_numeric_;
  std::vector<std::size_t> others_;
  std::vector<double> sums_;
  std::size_t addends_ = 0;  ///< rows that are not all zero
  bool word_seen_ = false;
  std::optional<Place> suspect_;  ///< in the latest row
};

}  // namespace snug::data
