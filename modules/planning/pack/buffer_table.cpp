module;
#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstddef>
#include <format>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <utility>
#include <vector>

module snug.pack;

import snug.textio;

namespace snug {
namespace {

enum Column : std::size_t { Id, Lower, Upper, Size };
constexpr std::array<std::string_view, 4> column_names{"id", "lower", "upper", "size"};

constexpr Index most_lines = 1'000'000;  // below the header
constexpr std::size_t most_title_lines = 1000;
constexpr CsvLimits limits{.cells = 1000, .cell_bytes = 4096};

struct Header {
  std::size_t line = 0;
  char separator = ',';
  std::size_t columns = 0;
  std::vector<std::string> names;  ///< in lower case

  bool has(std::string_view name) const { return std::ranges::count(names, name) > 0; }
  auto known_columns() const {
    return std::ranges::count_if(column_names, [&](std::string_view name) { return has(name); });
  }
  std::size_t position(Column column) const {
    return std::ranges::find(names, column_names[column]) - names.begin();
  }
};

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

/// Removes the first line and its LF, CRLF or CR from `text`, and returns the line.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

/// Rewrites "+4096", "4096.0" and "4.096E+03" as "4096". What could stand for another number is
/// left as it is: "4.000" is four thousand in some countries, and "4.1E+03" may have been rounded.
std::string plain_digits(std::string_view number) {
  if (number.starts_with('+') && !number.starts_with("+-")) number.remove_prefix(1);
  const std::string_view mantissa = number.substr(0, number.find_first_of("eE"));
  const std::string_view whole = mantissa.substr(0, mantissa.find_first_of(".,"));
  const std::string_view fraction = mantissa.substr(std::min(whole.size() + 1, mantissa.size()));

  std::size_t shift = 0;
  bool certain = fraction.size() != 3;
  if (mantissa.size() < number.size()) {
    std::string_view exponent = number.substr(mantissa.size() + 1);
    if (exponent.starts_with('+')) exponent.remove_prefix(1);
    const char* const end = exponent.data() + exponent.size();
    const auto [stop, error] = std::from_chars(std::to_address(exponent.begin()), end, shift);
    certain = error == std::errc{} && stop == end && shift <= fraction.size();
  }
  if (!certain || fraction.find_first_not_of('0', shift) != std::string_view::npos)
    return std::string(number);
  return std::string(whole).append(fraction.substr(0, shift));
}

Header as_header(std::string_view text, std::size_t line, char separator) {
  Header header{line, separator};
  CsvReader reader(TextReader(text), separator, limits);
  if (reader.next()) header.columns = reader.row().filled();
  for (std::size_t i = 0; i < std::min(header.columns, limits.cells); ++i)
    header.names.push_back(lower_case(std::string(reader.row()[i])));
  return header;
}

/// Removes the header from `text`, with any title above it. Whichever separator reveals the names
/// of the columns is that of the file.
Header take_header(std::string_view& text) {
  Header nearest;
  for (std::size_t line = 1; !text.empty(); ++line) {
    if (line > most_title_lines + 1) break;
    const std::string_view candidate = take_line(text);
    for (const char separator : {',', ';', '\t', '|', ' '}) {
      Header header = as_header(candidate, line, separator);
      if (header.known_columns() == std::ssize(column_names)) return header;
      if (header.known_columns() > nearest.known_columns()) nearest = std::move(header);
    }
  }
  if (nearest.known_columns() < 2)
    throw InputError(std::format(
        "no line is a header with the columns id, lower, upper and size{}",
        text.empty() ? ""
                     : std::format(", and a title may have at most {} lines", most_title_lines)));
  throw InputError(std::format(
      R"(line {}: the header has no "{}" column; it needs id, lower, upper and size)", nearest.line,
      *std::ranges::find_if(column_names, [&](auto name) { return !nearest.has(name); })));
}

class RowParser {
 public:
  RowParser(const Header& header, const CsvRow& row) : header_(header), row_(row) {}

  std::string_view cell(Column column) const { return row_[header_.position(column)]; }

  Buffer buffer() const {
    if (!row_.well_quoted()) refuse("a quote is not closed at the end of its cell");
    // A cell too many may be half of "1,024", which would shift the others.
    if (row_.filled() > header_.names.size())
      refuse(std::format("the row has {} cells, but the header names {} columns", row_.filled(),
                         header_.names.size()));
    if (cell(Id).empty()) refuse("the id is missing");
    if (cell(Id).size() > limits.cell_bytes)
      refuse(std::format("the id is longer than {} bytes", limits.cell_bytes));
    const Buffer buffer{.size = number(Size), .lower = number(Lower), .upper = number(Upper)};
    if (buffer.size < 0) refuse(std::format("size {} is negative", buffer.size));
    if (buffer.lower >= buffer.upper)
      refuse(std::format("lower {} is not less than upper {}", buffer.lower, buffer.upper));
    return buffer;
  }

  [[noreturn]] void refuse(std::string_view fault) const {
    std::string_view id = cell(Id);  // an open quote can make it the rest of the file
    const std::string named = id.empty() ? "" : std::format(R"( (id "{}"))", take_line(id));
    throw InputError(std::format("line {}{}: {}", row_.line(), named, fault));
  }

 private:
  Index number(Column column) const {
    const std::string_view name = column_names[column];
    const std::string_view text = cell(column);
    if (text.empty()) refuse(std::format("{} is missing", name));
    const std::string digits = plain_digits(text);
    const char* const end = digits.data() + digits.size();
    Index value = 0;
    const auto [stop, error] = std::from_chars(digits.data(), end, value);
    if (error == std::errc::result_out_of_range)
      refuse(std::format("{} {} overflows 64 bits", name, text));
    if (error != std::errc{} || stop != end)
      refuse(std::format(R"({} "{}" is not a whole number written in full, such as 4096)", name,
                         text));
    return value;
  }

  const Header& header_;
  const CsvRow& row_;
};

/// Returns the number of lines.
Index checked_size(const Header& header, std::string_view rows) {
  if (header.columns > limits.cells)
    throw InputError(
        std::format("line {}: the header has more than {} columns", header.line, limits.cells));
  Index lines = 0;
  for (; !rows.empty(); take_line(rows))
    if (++lines > most_lines)
      throw InputError(std::format("more than {} lines follow the header", most_lines));
  return lines;
}

/// A spreadsheet's row of totals would pass for one more buffer.
bool ends_with_totals(const BufferTable& table) {
  constexpr std::array<std::string_view, 4> labels{"total", "totals", "grand total", "sum"};
  if (table.ids.size() < 3 || std::ranges::count(labels, lower_case(table.ids.back())) == 0)
    return false;
  Bytes rest = table.buffers.back().size;
  for (std::size_t i = 0; i + 1 < table.buffers.size() && rest >= 0; ++i)
    rest -= table.buffers[i].size;
  return rest == 0;
}

}  // namespace

BufferTable parse_buffer_table(std::string_view utf8_text) {
  const Header header = take_header(utf8_text);
  const Index most_rows = checked_size(header, utf8_text);
  for (const std::string_view name : column_names)
    if (std::ranges::count(header.names, name) > 1)
      throw InputError(std::format(R"(line {}: two columns are named "{}")", header.line, name));

  BufferTable table;
  std::unordered_map<std::string, std::size_t> lines;  // by id
  lines.reserve(most_rows);
  for (CsvReader reader(TextReader(utf8_text), header.separator, limits, header.line + 1);
       reader.next();) {
    const CsvRow& row = reader.row();
    const RowParser parser(header, row);
    table.buffers.push_back(parser.buffer());
    table.ids.emplace_back(parser.cell(Id));
    if (const auto [first, fresh] = lines.emplace(table.ids.back(), row.line()); !fresh)
      parser.refuse(std::format("line {} has the same id", first->second));
  }
  if (ends_with_totals(table))
    throw InputError(
        std::format(R"(line {} (id "{}"): this looks like a row of totals; remove or rename it)",
                    lines[table.ids.back()], table.ids.back()));
  return table;
}

std::string format_buffer_table(const BufferTable& table, std::span<const Bytes> offsets) {
  std::string text = "id,lower,upper,size,offset\n";
  for (std::size_t i = 0; i < table.buffers.size(); ++i) {
    const auto [size, lower, upper] = table.buffers[i];
    text += std::format("{},{},{},{},{}\n", csv_cell(table.ids[i]), lower, upper, size, offsets[i]);
  }
  return text;
}

}  // namespace snug
