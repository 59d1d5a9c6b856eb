// Python's view of a string, over UTF-8. A byte that is no character counts with the one before.
module;
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

module snug.jinja:strings;

import snug.jinja;

namespace snug::jinja {

inline constexpr std::size_t npos = std::string_view::npos;

std::string_view first_character(std::string_view text);
std::string_view last_character(std::string_view text);
/// Removes the first character, and returns it.
std::string_view take_character(std::string_view& text);
char32_t code_of(std::string_view character);
Index count_characters(std::string_view text);
/// The byte at which that character starts, or the size if there are too few.
std::size_t offset_of(std::string_view text, Index character);

bool is_space(char32_t code);
bool is_printable(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_lower(char32_t code);
bool is_upper(char32_t code);

/// Without any of `characters` at that end; by default, without white space.
using Characters = std::optional<std::string_view>;
std::string_view strip_start(std::string_view text, Characters characters = {});
std::string_view strip_end(std::string_view text, Characters characters = {});
std::string_view strip(std::string_view text, Characters characters = {});

/// Byte offsets, or npos. The work counts as steps.
std::size_t find_first(std::string_view text, std::string_view part);
std::size_t find_last(std::string_view text, std::string_view part);

std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
/// The first character in title case, and the rest in lower case.
std::string capitalized(std::string_view text);

}  // namespace snug::jinja
