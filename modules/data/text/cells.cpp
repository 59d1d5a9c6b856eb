module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

module snug.text;

import :cells;

namespace snug::data {

std::string_view name_of(JsonKind kind) {
  constexpr std::array names{"null",     "true or false", "a number",
                             "a string", "an array",      "an object"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string LongText::first(Bytes most) const {
  std::string text(start ? std::min(start->size(), most) : 0, '\0');
  if (start) start->read(0, std::as_writable_bytes(std::span(text)));
  return text.append(rest.substr(0, most - std::ssize(text)));
}

void LongText::read(const std::function<void(std::string_view)>& take) const {
  if (start)
    start->read_all([&](std::span<const std::byte> part) {
      take({reinterpret_cast<const char*>(part.data()), part.size()});
    });
  take(rest);
}

void Cell::append(std::string_view part) {
  text += keeps < Keeps::Text ? part.substr(0, start_bytes - text.size()) : part;
  if (std::ssize(text) < 16 * kib) return;
  if (!spilled) spilled = File::temporary("a long row");
  spilled->append(text);
  text.clear();
}

std::string Cells::place() const {
  return std::format("{}: line {}{}", file, line,
                     number > 0 ? std::format(", row {}", number) : "");
}

void read_lines(const File& file, std::string_view key, Cells& cells, const OnRow& take) try {
  cells.file = file.name();
  TextReader text = text_of(file);
  for (cells.line = 1; !text.peek().empty(); ++cells.line) {
    cells.clear();
    Cell& cell = *cells.open(key);
    cell.kind = JsonKind::String;
    for (std::string_view piece; !text.take_line_end() && !(piece = text.peek()).empty();) {
      const std::string_view part = piece.substr(0, piece.find_first_of("\r\n"));
      cell.append(part);
      text.skip(part.size());
    }
    if (!take()) return;
  }
} catch (const InputError& error) {
  throw InputError(cells.place() + ": " + error.what());
}

void read_rows(const std::filesystem::path& path, const RowSyntax& syntax,
               const EncodingName& encoding, Cells& cells, const OnRow& take) {
  if (syntax.is_csv)
    read_csv_rows(open_plain_text(path, encoding, LineEnds::AsWritten), syntax.separator, cells,
                  take);
  else
    read_json_rows(open_encoded(path, encoding), cells, take);
}

bool read_first_row(const std::filesystem::path& path, const RowSyntax& syntax,
                    const EncodingName& encoding, Cells& cells, const std::function<void()>& take) {
  const File file = unpacked(File::open(path));
  bool is_taken = false;
  const auto take_one = [&] {
    take();
    is_taken = true;
    return false;
  };
  try {
    if (encoding)
      read_rows(path, syntax, encoding, cells, take_one);
    else if (syntax.is_csv)
      read_csv_rows(file, syntax.separator, cells, take_one);
    else
      read_json_rows(file, cells, take_one);
  } catch (const InputError&) {
    return false;
  }
  return is_taken;
}

}  // namespace snug::data
