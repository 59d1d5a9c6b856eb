module;
#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <format>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.core;

namespace snug {
namespace {

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& letter : result)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

/// The fewest letters to add, drop, change or swap with their neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> last = row;
  std::vector<std::size_t> second_last = row;
  for (std::size_t i = 0; i < a.size(); ++i) {
    second_last.swap(last);
    last.swap(row);
    row[0] = i + 1;
    for (std::size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({last[j] + (a[i] == b[j] ? 0 : 1), last[j + 1] + 1, row[j] + 1});
      if (i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j])
        row[j + 1] = std::min(row[j + 1], second_last[j - 1] + 1);
    }
  }
  return row.back();
}

/// The edits from one name to the other, if they are few enough for a slip, or if one name is the
/// other cut short.
std::optional<std::size_t> near_miss(std::string_view a, std::string_view b) {
  constexpr std::size_t most_edits = 3;
  constexpr std::size_t shortest_stem = 4;
  if (a.size() > b.size()) std::swap(a, b);
  const std::size_t allowed = std::min(b.size() / 3, most_edits);
  const std::size_t gap = b.size() - a.size();
  if (a.size() >= shortest_stem && (b.starts_with(a) || b.ends_with(a))) return gap;
  if (gap > allowed) return std::nullopt;
  const std::size_t edits = edit_distance(a, b);
  return edits <= allowed ? std::optional(edits) : std::nullopt;
}

std::string joined(std::span<const std::string> names) {
  std::string text;
  for (const std::string& name : names) text += (&name == names.data() ? "" : ", ") + name;
  return text;
}

}  // namespace

std::string suggest(std::string_view wrong, std::span<const std::string> valid) {
  constexpr std::size_t most_listed = 16;
  if (valid.empty()) return "there is none to choose from";
  const std::string typed = lower(wrong);
  const std::string* nearest = nullptr;
  std::size_t fewest = SIZE_MAX;
  for (const std::string& name : valid)
    if (const auto edits = near_miss(typed, lower(name)); edits && *edits < fewest) {
      nearest = &name;
      fewest = *edits;
    }
  const bool is_long = valid.size() > most_listed;
  std::string list =
      "valid: " + (is_long ? std::format("{} and {} more", joined(valid.first(most_listed)),
                                         valid.size() - most_listed)
                           : joined(valid));
  if (nearest == nullptr) return list;
  const std::string question = std::format(R"(did you mean "{}"?)", *nearest);
  return valid.size() == 1 || is_long ? question : std::format("{} ({})", question, list);
}

std::string shell_word(std::string_view text) {
  const auto is_safe = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '/' || letter == '.' || letter == '_' ||
           letter == '-';
  };
  if (!text.empty() && std::ranges::all_of(text, is_safe)) return std::string(text);
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? "'\\''" : std::string{letter};
  return quoted + "'";
}

bool matches_glob(std::string_view pattern, std::string_view name) {
  std::string escaped;  // a bracket or a backslash is a character like any other
  for (const char letter : pattern) escaped += letter == '[' ? "[[]" : std::string{letter};
  return fnmatch(escaped.c_str(), std::string(name).c_str(), FNM_NOESCAPE) == 0;
}

}  // namespace snug
