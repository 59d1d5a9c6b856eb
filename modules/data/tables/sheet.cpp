module;
#include <cstddef>
#include <filesystem>
#include <format>
#include <string>
#include <string_view>
#include <vector>

module snug.tables;

import :sheet;

namespace snug::data {

Sheet::Sheet(const std::filesystem::path& path, const TableOptions& options,
             const Expectation& expected)
    : file_(open_encoded(path, options.encoding)),
      layout_(find_layout(file_, options, expected)),
      limits_(expected.limits()),
      reader_(text_of(file_), layout_.separator, limits_) {
  while (next() && row().line() < layout_.first_line) continue;
  width_ = row().filled();
  if (width_ > limits_.cells)
    refuse(row().line(),
           std::format("the row has {} cells, but {}", width_,
                       expected.inputs > 0
                           ? "the model takes " + counted(expected.inputs, "input")
                           : std::format("without model.input the limit is {}", limits_.cells)));
  if (layout_.header) {
    check_row(true);
    for (std::size_t i = 0; i < width_; ++i) header_.push_back(standard_spelling(row()[i]));
    if (!next()) refuse("there are no rows below the header");
  } else if (width_ < expected.columns && expected.columns <= row().cells()) {
    width_ = expected.columns;  // the last ones are empty here, not absent
  }
  first_line_ = row().line();
  first_cells_ = row().cells();
}

void Sheet::rewind() {
  reader_ = CsvReader(text_of(file_), layout_.separator, limits_);
  while (next() && row().line() < first_line_) continue;
}

void Sheet::check_row(bool last_is_used) {
  const CsvRow& cells = row();
  if (!cells.well_quoted()) refuse(cells.line(), "a quote is not closed at the end of its cell");
  if (cells.filled() > width_ || cells.cells() < width_) {
    const bool wide = cells.filled() > width_;
    refuse(cells.line(),
           std::format("the row has {}, but the {} has {}{}",
                       counted(wide ? cells.filled() : cells.cells(), "cell"),
                       layout_.header ? "header" : "first row", width_,
                       wide && separator() == ',' ? "; a cell with a comma needs quotes" : ""));
  }
  if (first_line_ == 0) return;  // the header
  if (uneven_line_ == 0 && cells.cells() != first_cells_) {
    uneven_line_ = cells.line();
    uneven_cells_ = cells.cells();
  }
  last_has_gap_ = last_has_gap_ || cells.filled() < width_;
  if (uneven_line_ > 0 && (last_has_gap_ || !last_is_used))
    refuse(uneven_line_, std::format("the row has {} cells, but line {} has {}", uneven_cells_,
                                     first_line_, first_cells_));
}

std::string Sheet::name_of(std::size_t column) const {
  const bool named = !header_.empty() && !header_[column].empty();
  return named ? quote(header_[column]) : std::format("{} (from 0)", column);
}

std::string Sheet::at(Place place, std::string_view text) const {
  return std::format("{}: line {}, column {}: {}", name(), place.line, name_of(place.column), text);
}

void Sheet::refuse(std::string_view fault) const {
  throw InputError(std::format("{}: {}", name(), fault));
}

void Sheet::refuse(std::size_t line, std::string_view fault) const {
  refuse(std::format("line {}: {}", line, fault));
}

void Sheet::refuse(Place place, std::string_view fault) const {
  throw InputError(at(place, fault));
}

}  // namespace snug::data
