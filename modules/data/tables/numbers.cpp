module;
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

module snug.tables;

import :numbers;

namespace snug::data {
namespace {

// Apostrophes, and no-break spaces in UTF-8 and Windows-1252. A plain space may be a separator.
constexpr std::array<std::string_view, 5> thousands_marks{"'", "’", "\u00A0", "\u202F", "\xA0"};

std::optional<double> parse_plain(std::string_view text) {
  const char* const end = std::to_address(text.end());
  double value = 0;
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, value);
  if (error != std::errc{} || stop != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

/// Respells a number as `parse_plain` takes it.
class Respelling {
 public:
  explicit Respelling(std::string_view text) : rest_(text) {}

  std::optional<double> parse(char decimal) {
    if (take("-") || take("\u2212"))
      plain_ = '-';
    else
      take("+");
    const bool leading_zero = rest_.starts_with('0');
    const std::size_t leading = take_digits();
    const std::size_t ungrouped = rest_.size();
    if (!leading_zero && leading >= 1 && leading <= 3)
      while (take_thousands_mark(decimal))
        if (take_digits() != 3) return std::nullopt;
    const bool grouped = rest_.size() < ungrouped;
    if (take({&decimal, 1})) {
      plain_ += '.';
      if (take_digits() == 0) return std::nullopt;
    }
    const bool exponent = !grouped && (rest_.starts_with('e') || rest_.starts_with('E'));
    return rest_.empty() || exponent ? parse_plain(plain_.append(rest_)) : std::nullopt;
  }

 private:
  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  bool take_thousands_mark(char decimal) {
    return take(decimal == '.' ? "," : ".") ||
           std::ranges::any_of(thousands_marks, [&](std::string_view mark) { return take(mark); });
  }

  std::size_t take_digits() {
    std::size_t count = 0;
    while (count < rest_.size() && rest_[count] >= '0' && rest_[count] <= '9') ++count;
    plain_ += rest_.substr(0, count);
    rest_.remove_prefix(count);
    return count;
  }

  std::string_view rest_;
  std::string plain_;
};

}  // namespace

std::optional<double> parse_number(std::string_view text, char decimal) {
  if (decimal == '.')
    if (const auto value = parse_plain(text)) return value;
  return Respelling(text).parse(decimal);
}

std::optional<bool> parse_truth(std::string_view text) {
  const auto is = [&](std::string_view word) {
    return std::ranges::equal(text, word, {}, [](char letter) { return letter | 0x20; });
  };
  if (is("true")) return true;
  return is("false") ? std::optional(false) : std::nullopt;
}

bool is_number(std::string_view text) {
  return parse_number(text, '.') || parse_number(text, ',') || parse_truth(text);
}

}  // namespace snug::data
