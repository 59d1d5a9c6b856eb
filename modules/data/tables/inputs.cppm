// From the cells of a row to the model's inputs. In between, each cell is one float: its number or
// its category's index, or NaN if it is missing.
module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <format>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

module snug.tables:inputs;

import snug.tables;
import :numbers;
import :sheet;

namespace snug::data {

class InputReader {
 public:
  /// All must outlive this. With `sets_origin`, each column's first number becomes its origin.
  InputReader(const Sheet& sheet, const std::vector<std::size_t>& positions, NumberReader& numbers,
              TableSchema& schema, bool sets_origin)
      : sheet_(sheet), numbers_(numbers), schema_(schema) {
    const InputColumn plain;
    std::size_t at = 0;
    for (const std::size_t position : positions) {
      const InputColumn& input = schema.columns.empty() ? plain : schema.columns[columns_.size()];
      Column& column = columns_.emplace_back(Column{position, at, {}, {}, sets_origin});
      at += input.width();
      if (input.has_flag) column.flag = at - 1;
      for (std::size_t i = 0; i < input.categories.size(); ++i) {
        column.categories[input.categories[i]] = i;
        column.categories.try_emplace(likeness(input.categories[i]), i);
      }
    }
    if (sets_origin) schema.origin.resize(at);
  }

  std::vector<std::size_t> numeric_columns() const {
    std::vector<std::size_t> positions;
    for (const Column& column : columns_)
      if (column.categories.empty()) positions.push_back(column.position);
    return positions;
  }

  /// Adds the current row's cells to `record`, and its numbers as they stand to `numbers`.
  void read(std::vector<float>& record, std::vector<float>& numbers) {
    for (Column& column : columns_) {
      if (!column.categories.empty()) {
        record.push_back(category(column));
        continue;
      }
      const std::optional<double> value = numbers_.read(column.position);
      numbers.push_back(static_cast<float>(value.value_or(0)));
      if (value && column.sets_origin) {
        schema_.origin[column.at] = *value;
        column.sets_origin = false;
      }
      const double origin = schema_.origin.empty() ? 0 : schema_.origin[column.at];
      record.push_back(value ? static_cast<float>(*value - origin) : gap(column));
    }
  }

  void tell(const std::function<void(const std::string&)>& notice) const {
    for (const Surprise* each : {&new_category_, &new_gap_})
      if (each->count > 0)
        notice(std::format("{} ({} in all)", each->first, counted(each->count, "such cell")));
  }

 private:
  static constexpr float missing = std::numeric_limits<float>::quiet_NaN();
  static constexpr float no_category = -1;

  struct Column {
    std::size_t position;  ///< in the sheet
    std::size_t at;        ///< of its first input
    std::optional<std::size_t> flag;
    std::map<std::string, std::size_t> categories;  ///< by spelling, and by likeness
    bool sets_origin;
  };

  /// Cells of a kind that training did not see.
  struct Surprise {
    std::size_t count = 0;
    std::string first;
  };

  bool is_learned(std::size_t at) const { return schema_.fill.empty() || schema_.fill[at] != 0; }

  float category(const Column& column) {
    const std::string_view text = sheet_.row()[column.position];
    auto found = column.categories.find(standard_spelling(text));
    if (found == column.categories.end()) {
      if (is_missing_input(text)) return gap(column);
      found = column.categories.find(likeness(text));
    }
    const bool is_listed = found != column.categories.end();
    if ((!is_listed || !is_learned(column.at + found->second)) && new_category_.count++ == 0)
      new_category_.first =
          sheet_.at(sheet_.place(column.position),
                    quote(text) + " is in no training row, so it counts as none of the categories");
    return is_listed ? static_cast<float>(found->second) : no_category;
  }

  float gap(const Column& column) {
    if (column.flag && is_learned(*column.flag)) return missing;
    const Place place = sheet_.place(column.position);
    const bool is_numeric = column.categories.empty();
    if (is_numeric && schema_.fill.empty())
      sheet_.refuse(place, "the value is missing, and the model has no mean to put in its place");
    if (new_gap_.count++ == 0)
      new_gap_.first = sheet_.at(
          place, std::format("the value is missing, as in no training row, so it counts as {}",
                             is_numeric ? "their mean" : "none of the categories"));
    return is_numeric && !column.flag ? schema_.fill[column.at] : missing;
  }

  const Sheet& sheet_;
  NumberReader& numbers_;
  TableSchema& schema_;
  std::vector<Column> columns_;
  Surprise new_category_;
  Surprise new_gap_;
};

/// `values` starts with a float for each column. Going backwards, none is overwritten unread.
inline void expand(const std::vector<InputColumn>& columns, std::span<float> values) {
  std::size_t end = values.size();
  for (std::size_t i = columns.size(); i-- > 0;) {
    const float cell = values[i];
    const std::span inputs = values.first(end).last(columns[i].width());
    end -= inputs.size();
    std::ranges::fill(inputs, 0.0F);
    if (std::isnan(cell)) {
      if (columns[i].has_flag) inputs.back() = 1;
    } else if (columns[i].is_numeric()) {
      inputs.front() = cell;
    } else if (cell >= 0) {
      inputs[static_cast<std::size_t>(cell)] = 1;
    }
  }
}

}  // namespace snug::data
