module;
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <format>
#include <optional>
#include <string>
#include <string_view>

module snug.core;

namespace snug {
namespace {

std::optional<double> unit_size(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "bytes") return 1;
  const auto prefix = std::string_view("kmgt").find(unit.front());
  if (prefix == std::string_view::npos) return std::nullopt;
  const auto power = static_cast<double>(prefix + 1);
  const std::string_view rest = unit.substr(1);
  if (rest == "b") return std::pow(1000.0, power);
  if (rest.empty() || rest == "i" || rest == "ib") return std::pow(1024.0, power);
  return std::nullopt;
}

}  // namespace

Index checked_add(Index a, Index b) {
  Index sum = 0;
  if (__builtin_add_overflow(a, b, &sum))
    throw InputError(std::format("a size overflows 64 bits: {} + {}", a, b));
  return sum;
}

Index checked_multiply(Index a, Index b) {
  Index product = 0;
  if (__builtin_mul_overflow(a, b, &product))
    throw InputError(std::format("a size overflows 64 bits: {} x {}", a, b));
  return product;
}

Bytes align_up(Bytes bytes, Bytes alignment) {
  return checked_multiply(divide_up(bytes, alignment), alignment);
}

Bytes parse_bytes(std::string_view text) {
  const char* const end = text.data() + text.size();
  const char* cursor = text.data();
  while (cursor != end && *cursor == ' ') ++cursor;
  double number = 0;
  const auto parsed = std::from_chars(cursor, end, number);

  std::string unit;
  for (const unsigned char letter : std::string_view(parsed.ptr, end))
    if (letter != ' ') unit += static_cast<char>(std::tolower(letter));
  const auto scale = unit_size(unit);
  if (parsed.ec != std::errc{} || !scale || !(number >= 0))
    throw InputError(std::format(R"("{}" is not a size such as "512MiB" or "1.5 GB")", text));
  if (number * *scale >= 0x1p62) throw InputError(std::format(R"("{}" is too large)", text));
  return static_cast<Bytes>(number * *scale);
}

void require_size(Bytes size, Bytes most) {
  if (size > most)
    throw InputError(std::format("it is larger than the limit of {} MiB", most / mib));
}

std::string format_bytes(Bytes bytes) {
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  if (bytes < kib) return std::format("{} B", bytes);
  auto amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  return std::format("{:.{}f} {}", amount, unit < 2 ? 1 : 2, units[unit]);
}

}  // namespace snug
