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

import :record;

namespace snug::data {
namespace {

struct Header {
  char separator = ',';
  std::size_t line = 0;
  std::vector<std::string> names;
  Index known = 0;  ///< the names that are keys
};

constexpr CsvLimits header_limits{.cells = 4096, .cell_bytes = 40};

Header header_from(const CsvRow& row, char separator) {
  Header header{separator, row.line()};
  for (std::size_t column = 0; column < std::min(row.filled(), header_limits.cells); ++column) {
    std::string& name = header.names.emplace_back();
    for (const char32_t letter : code_points(row[column])) append_utf8(name, folded(letter));
    header.known += key_named(name) ? 1 : 0;
  }
  // One column has no separator to detect, and a list that is cut at its commas is no list.
  if (const auto key =
          row.cells() == 1 && header.known == 1 ? key_named(header.names[0]) : std::nullopt;
      key == Key::Messages || key == Key::Conversations)
    header.separator = '\0';
  return header;
}

/// Of the first rows, the one that names the most keys; else the widest split of the first.
Header find_header(const File& file, std::optional<char> stated) {
  constexpr int most_rows = 20;
  // With one column, nothing but the file's name tells whether a comma is text.
  const bool is_tsv = file.name().ends_with(".tsv") || file.name().ends_with(".tsv.gz");
  Header best;
  const std::string usual = is_tsv ? "\t,;|" : ",\t;|";
  for (const char separator : stated ? std::string{*stated} : usual) {
    CsvReader reader(text_of(file), separator, header_limits);
    std::size_t widest = 0;
    for (int row = 0; row < most_rows && reader.next(); ++row) {
      Header header = header_from(reader.row(), separator);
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

void read_csv_records(const File& file, std::optional<char> separator, const OnRecord& take) {
  const Header header = find_header(file, separator);
  const bool skips_spaces = is_spaced(file, header);
  CsvReader reader(text_of(file), header.separator);
  Record record;
  record.file = file.name();
  std::vector<Record::Cell*> cells;
  const auto next = [&] {
    record.clear();
    cells.clear();
    for (const std::string& name : header.names)
      if (Record::Cell* cell = cells.emplace_back(record.open(name)))
        *cell = {.is_named = true, .kind = JsonKind::String, .may_be_json = true};
    return reader.stream_next(
        [&](std::size_t column, std::string_view part) {
          if (column < cells.size() && cells[column]) cells[column]->append(part);
        },
        skips_spaces);
  };
  try {
    for (record.line = static_cast<Index>(header.line); next();) {
      const CsvRow& row = reader.row();
      if (row.line() <= header.line || (row.filled() == 0 && row.well_quoted())) continue;
      record.line = static_cast<Index>(row.line());
      if (header.known > 0) check_cells(row, header);
      if (!take(record)) return;
    }
  } catch (const InputError& error) {
    throw InputError(record.place() + ": " + error.what());
  }
}

}  // namespace snug::data
