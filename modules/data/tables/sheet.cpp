module;
#include <cstddef>
#include <filesystem>
#include <format>
#include <string>
#include <string_view>
#include <vector>

module snug.tables;

import :sheet;
import :spelling;

namespace snug::data {

Sheet::Sheet(const std::filesystem::path& path, const TableOptions& options,
             const Expectation& expected)
    : file_(open_encoded(path, options.encoding)),
      layout_(find_layout(file_, options, expected)),
      reader_(text_of(file_), layout_.separator, expected.limits()) {
  while (next() && row().line() < layout_.first_line) continue;
  width_ = row().filled();
  if (width_ > expected.limits().cells)
    refuse(row().line(), std::format("the row has {} cells, but the model takes {}", width_,
                                     counted(expected.inputs, "input")));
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

void Sheet::check_row(bool last_is_filled) const {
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
  if (!last_is_filled && cells.cells() != first_cells_)
    refuse(cells.line(), std::format("the row has {} cells, but line {} has {}", cells.cells(),
                                     first_line_, first_cells_));
}

void Sheet::refuse(std::string_view fault) const {
  throw InputError(std::format("{}: {}", name(), fault));
}

void Sheet::refuse(std::size_t line, std::string_view fault) const {
  refuse(std::format("line {}: {}", line, fault));
}

void Sheet::refuse(Place place, std::string_view fault) const {
  const auto [line, column] = place;
  const bool named = !header_.empty() && !header_[column].empty();
  refuse(std::format("line {}, column {}: {}", line,
                     named ? quote(header_[column]) : std::format("{} (from 0)", column), fault));
}

}  // namespace snug::data
