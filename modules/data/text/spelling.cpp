module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>

module snug.text;

import :spelling;

namespace snug::data {

std::string standard_spelling(std::string_view text) {
  constexpr std::u32string_view spaces = U" \t\r\n\u00A0";
  std::u32string letters = code_points(text);
  letters.erase(letters.find_last_not_of(spaces) + 1);
  letters.erase(0, letters.find_first_not_of(spaces));
  std::string spelling;
  for (const char32_t letter : letters) append_utf8(spelling, letter);
  return spelling.size() == letters.size() ? spelling : composed(spelling);
}

std::string likeness(std::string_view text) {
  std::string key;
  for (const char32_t letter : code_points(standard_spelling(text)))
    if (letter >= U' ') append_utf8(key, folded(letter));
  if (key.size() > 1 && key.ends_with('.')) key.pop_back();
  return key;
}

bool marks_missing(std::string_view key) {
  constexpr std::array<std::string_view, 7> marks{"na", "n/a", "nan", "null", "?", "#n/a", "<na>"};
  return std::ranges::count(marks, key) > 0 ||
         (key.starts_with('#') && (key.ends_with('!') || key.ends_with('?')));
}

std::string quote(std::string_view text) {
  constexpr std::size_t most_shown = 60;
  const std::u32string letters = code_points(text);
  std::string shown = "\"";
  for (const char32_t letter : letters.substr(0, most_shown))
    append_utf8(shown, std::max(letter, U' '));
  return shown + (letters.size() > most_shown ? "...\"" : "\"");
}

}  // namespace snug::data
