module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <format>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

module snug.streams;

namespace snug::data {

std::string_view trimmed(std::string_view text) {
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();)
    for (const std::string_view space : {" ", "\t", "\r", "\n", "\xC2\xA0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  return text;
}

std::string standard_spelling(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; }))
    return std::string(text);
  return valid_utf8_start(text) == text ? composed(text) : Decoder("WINDOWS-1252").decode(text);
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

bool is_missing(std::string_view text) { return text.empty() || marks_missing(likeness(text)); }

bool is_missing_input(std::string_view text) {
  constexpr std::array<std::string_view, 5> marks{"None", "NaT", "-nan", "\\N", "."};
  return is_missing(text) || std::ranges::count(marks, text) > 0;
}

bool says_total(std::string_view text) {
  constexpr std::array<std::string_view, 5> words{"total", "totals", "total:", "grand total",
                                                  "sum"};
  return std::ranges::any_of(words, [&](std::string_view word) {
    return std::ranges::equal(text, word, {}, [](char letter) { return letter | 0x20; });
  });
}

std::string quote(std::string_view text) {
  constexpr std::size_t most_shown = 60;
  const std::u32string letters = code_points(standard_spelling(text));
  std::string shown = "\"";
  for (const char32_t letter : letters.substr(0, most_shown)) {
    if (letter < U' ')
      shown += std::format("\\x{:02X}", static_cast<int>(letter));
    else
      append_utf8(shown, letter);
  }
  return shown + (letters.size() > most_shown ? "...\"" : "\"");
}

std::string counted(std::size_t count, std::string_view noun) {
  return std::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace snug::data
