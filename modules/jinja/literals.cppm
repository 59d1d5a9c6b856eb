// Strings and numbers as Python spells them.
module;
#include <cstdint>
#include <optional>
#include <string_view>

module snug.jinja:literals;

import snug.jinja;

namespace snug::jinja {

/// Each removes the literal from the start of `text`. A number `after_dot` is an index, as in
/// a.0.1.
Value take_string(std::string_view& text, int line);
Value take_number(std::string_view& text, bool after_dot, int line);

/// Python's int and float of a string; none where they raise.
std::optional<std::int64_t> parse_integer(std::string_view text, int base);
std::optional<double> parse_float(std::string_view text);

}  // namespace snug::jinja
