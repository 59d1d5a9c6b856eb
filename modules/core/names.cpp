module;
#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.core;

namespace snug {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[j]));
      const std::size_t best = std::min({diagonal + (same ? 0 : 1), row[j] + 1, row[j + 1] + 1});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

}  // namespace

std::string suggest(std::string_view wrong, std::span<const std::string> valid) {
  constexpr std::size_t most_listed = 16;
  if (valid.empty()) return "there is none to choose from";
  const auto nearest = std::ranges::min_element(
      valid, {}, [&](const std::string& name) { return edit_distance(wrong, name); });
  std::string text = "did you mean \"" + *nearest + "\"?";
  if (valid.size() == 1 || valid.size() > most_listed) return text;
  text += " (valid: ";
  for (const std::string& name : valid) text += name + (&name == &valid.back() ? ")" : ", ");
  return text;
}

bool matches_glob(std::string_view pattern, std::string_view name) {
  std::string escaped;  // a bracket or a backslash is a character like any other
  for (const char letter : pattern) escaped += letter == '[' ? "[[]" : std::string{letter};
  return fnmatch(escaped.c_str(), std::string(name).c_str(), FNM_NOESCAPE) == 0;
}

}  // namespace snug
