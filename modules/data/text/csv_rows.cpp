// The rows of a CSV file, whose header names their keys. Its cells are text, exactly as written.
module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.text;

import :cells;
import :record;

namespace snug::data {
namespace {

struct Header {
  char separator = ',';
  std::size_t line = 0;
  std::vector<std::string> names;
  Index known = 0;  ///< the names that are keys
};

constexpr std::size_t most_columns = 4096;

Header header_from(const CsvRow& row, char separator, const Cells& cells) {
  Header header{separator, row.line()};
  for (std::size_t column = 0; column < std::min(row.filled(), most_columns); ++column)
    header.known +=
        cells.expects(header.names.emplace_back(cells.key_of_column(row[column]))) ? 1 : 0;
  // One column has no separator to detect, and a list that is cut at its commas is no list.
  if (const auto key =
          row.cells() == 1 && header.known == 1 ? key_named(header.names[0]) : std::nullopt;
      key == Key::Messages || key == Key::Conversations)
    header.separator = '\0';
  return header;
}

/// Of the first rows, the one that names the most keys; else the widest split of the first.
Header find_header(const File& file, std::optional<char> stated, const Cells& cells) {
  constexpr int most_rows = 20;
  // With one column, nothing but the file's name tells whether a comma is text.
  const bool is_tsv = file.name().ends_with(".tsv") || file.name().ends_with(".tsv.gz");
  Header best;
  const std::string usual = is_tsv ? "\t,;|" : ",\t;|";
  for (const char separator : stated ? std::string{*stated} : usual) {
    CsvReader reader(text_of(file), separator,
                     {.cells = most_columns, .cell_bytes = cells.longest_key()});
    std::size_t widest = 0;
    for (int row = 0; row < most_rows && reader.next(); ++row) {
      Header header = header_from(reader.row(), separator, cells);
      const std::size_t width = header.names.size();
      // Below a title, a header is wider or names several keys. A cell of data may name one.
      const bool is_likely = row == 0 || header.known > 1 || (header.known == 1 && width > widest);
      if (is_likely && std::pair(header.known, width) > std::pair(best.known, best.names.size()))
        best = std::move(header);
      widest = std::max(widest, width);
    }
  }
  return best;
}

/// Whether the header has a space after each separator, which is then no part of a cell.
bool is_spaced(const File& file, const Header& header) {
  CsvReader reader(text_of(file), header.separator);
  std::size_t spaced = 0;
  std::size_t latest = 0;
  const auto count = [&](std::size_t column, std::string_view part) {
    if (std::exchange(latest, column) != column && part.starts_with(' ')) ++spaced;
  };
  do spaced = latest = 0;
  while (reader.stream_next(count, /*skips_spaces=*/false) && reader.row().line() < header.line);
  return spaced > 0 && spaced + 1 >= header.names.size();
}

bool is_blank(const CsvRow& row) { return row.filled() == 0 && row.well_quoted(); }

std::size_t last_filled_line(const File& file, const Header& header) {
  CsvReader reader(text_of(file), header.separator);
  std::size_t line = 0;
  while (reader.stream_next([](std::size_t /*column*/, std::string_view /*part*/) {},
                            /*skips_spaces=*/false))
    if (!is_blank(reader.row())) line = reader.row().line();
  return line;
}

void check_cells(const CsvRow& row, const Header& header) {
  if (!row.well_quoted())
    throw InputError(
        "a quote is not closed at the end of its cell; a cell that starts with one must be in "
        "quotes as a whole, with its own doubled");
  const char* const separator = header.separator == ',' ? "comma" : "separator";
  const bool is_wide = row.filled() > header.names.size();
  if (is_wide || row.cells() < header.names.size())
    throw InputError(
        std::format("the row has {} cells, but the header has {}; a cell with a {} needs quotes",
                    is_wide ? row.filled() : row.cells(), header.names.size(),
                    is_wide ? separator : "line break"));
}

}  // namespace

void read_csv_rows(const File& file, std::optional<char> separator, Cells& cells,
                   const OnRow& take) {
  const Header header = find_header(file, separator, cells);
  const bool skips_spaces = is_spaced(file, header);
  const bool takes_blank_lines = cells.takes_blank_lines && header.names.size() == 1;
  CsvReader reader(text_of(file), header.separator);
  cells.file = file.name();
  std::vector<Cell*> columns;
  const auto open = [&] {
    cells.clear();
    columns.clear();
    for (const std::string& name : header.names)
      if (Cell* cell = columns.emplace_back(cells.open(name))) {
        cell->kind = JsonKind::String;
        cell->may_be_json = true;
      }
  };
  const auto next = [&] {
    open();
    return reader.stream_next(
        [&](std::size_t column, std::string_view part) {
          if (column < columns.size() && columns[column]) columns[column]->append(part);
        },
        skips_spaces);
  };
  try {
    const std::size_t last_line = takes_blank_lines ? last_filled_line(file, header) : 0;
    for (cells.line = static_cast<Index>(header.line); next();) {
      const CsvRow& row = reader.row();
      if (row.line() <= header.line || (is_blank(row) && row.line() > last_line)) continue;
      cells.line = static_cast<Index>(row.line());
      if (header.known > 0) check_cells(row, header);
      if (!take()) return;
    }
  } catch (const InputError& error) {
    throw InputError(cells.place() + ": " + error.what());
  }
}

}  // namespace snug::data
