module;
#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

module snug.jinja;

import :literals;
import :meter;
import :strings;
import :syntax;
import snug.streams;

namespace snug::jinja {
namespace {

constexpr std::string_view digits = "0123456789_";

/// The base that a prefix such as 0x names, or 0.
int base_of(std::string_view text) {
  if (text.size() < 3 || text[0] != '0') return 0;
  if (text[1] == 'x' || text[1] == 'X') return 16;
  if (text[1] == 'o' || text[1] == 'O') return 8;
  return text[1] == 'b' || text[1] == 'B' ? 2 : 0;
}

template <class Number>
std::optional<Number> parse_all(std::string_view text, auto... base) {
  spend_on(text);
  text = strip(text);
  if (text.starts_with('_') || text.ends_with('_') || text.starts_with("+-")) return std::nullopt;
  std::string plain(text.substr(text.starts_with('+') ? 1 : 0));
  std::erase(plain, '_');
  Number number{};
  const char* const last = plain.data() + plain.size();
  const auto [end, error] = std::from_chars(plain.data(), last, number, base...);
  if (end != last || error == std::errc::invalid_argument) return std::nullopt;
  if (error != std::errc())
    throw InputError(std::format("the number {:.32} is out of range", plain));
  return number;
}

/// Removes what follows a backslash from `text`, and appends what it stands for.
void unescape(std::string_view& text, std::string& out, int line) {
  constexpr std::string_view letters = "\\'\"abfnrtv";
  constexpr std::string_view meanings = "\\'\"\a\b\f\n\r\t\v";
  const char letter = text[0];
  if (letter == 'N') refuse_at(line, "the escape \\N is not supported");
  if (letter == '\n' || letters.find(letter) != npos) {
    if (letter != '\n') out += meanings[letters.find(letter)];
    text.remove_prefix(1);
    return;
  }
  const bool is_octal = letter >= '0' && letter <= '7';
  const std::size_t kind = std::string_view("xuU").find(letter);
  if (!is_octal && kind == npos) {
    out += '\\';
    return;
  }
  if (!is_octal) text.remove_prefix(1);
  const std::size_t most = is_octal ? 3 : std::size_t{2} << kind;
  std::uint32_t code = 0;
  const std::string_view number = text.substr(0, most);
  const std::size_t size =
      std::from_chars(number.data(), number.data() + number.size(), code, is_octal ? 8 : 16).ptr -
      number.data();
  if ((!is_octal && size < most) || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000))
    refuse_at(line, std::format("the escape \\{} names no character", letter));
  data::append_utf8(out, code);
  text.remove_prefix(size);
}

/// Where the digits that start at `at` end; or `otherwise`, if none starts there.
std::size_t digits_end(std::string_view text, std::size_t at, std::size_t otherwise) {
  if (at >= text.size() || text[at] < '0' || text[at] > '9') return otherwise;
  return std::min(text.find_first_not_of(digits, at), text.size());
}

std::size_t float_end(std::string_view text, std::size_t end) {
  if (text.substr(end).starts_with('.')) end = digits_end(text, end + 1, end);
  if (!text.substr(end).starts_with('e') && !text.substr(end).starts_with('E')) return end;
  const std::string_view power = text.substr(end + 1);
  return digits_end(text, end + (power.starts_with('-') || power.starts_with('+') ? 2 : 1), end);
}

}  // namespace

Value take_string(std::string_view& text, int line) {
  const char quote = text[0];
  text.remove_prefix(1);
  for (std::string out; !text.empty();) {
    const char letter = text[0];
    text.remove_prefix(1);
    if (letter == quote) return out;
    if (letter == '\\' && !text.empty())
      unescape(text, out, line);
    else
      out += letter;
  }
  refuse_at(line, "a string is not closed");
}

Value take_number(std::string_view& text, bool after_dot, int line) {
  const int base = base_of(text);
  const std::size_t whole =
      base == 0 ? digits_end(text, 0, 0) : text.find_first_not_of("0123456789_abcdefABCDEF", 2);
  const std::size_t end = base != 0 || after_dot ? whole : float_end(text, whole);
  const std::string_view number = text.substr(0, end);
  text.remove_prefix(number.size());
  return in_context(std::format("line {}", line), [&]() -> Value {
    if (end != whole) {
      if (const auto real = parse_float(number)) return *real;
    } else if (const auto integer = parse_integer(number, base == 0 ? 10 : base)) {
      return *integer;
    }
    throw InputError(std::format("'{:.32}' is no number", number));
  });
}

std::optional<std::int64_t> parse_integer(std::string_view text, int base) {
  return parse_all<std::int64_t>(text.substr(base_of(text) == base ? 2 : 0), base);
}

std::optional<double> parse_float(std::string_view text) { return parse_all<double>(text); }

}  // namespace snug::jinja
