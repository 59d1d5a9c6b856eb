module;
#include <utf8proc.h>

#include <array>
#include <cstddef>
#include <cstdlib>
#include <iterator>
#include <memory>
#include <string>
#include <string_view>

module snug.streams;

namespace snug::data {
namespace {

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

/// Returns how many bytes were valid.
template <class Take>
std::size_t for_each_code(std::string_view text, Take take) {
  std::size_t at = 0;
  for (utf8proc_int32_t code = 0; at < text.size(); take(static_cast<char32_t>(code))) {
    const auto size = utf8proc_iterate(bytes_of(text) + at, std::ssize(text) - at, &code);
    if (size < 0) break;
    at += size;
  }
  return at;
}

}  // namespace

std::string_view valid_utf8_start(std::string_view text) {
  return text.substr(0, for_each_code(text, [](char32_t) {}));
}

std::u32string code_points(std::string_view text) {
  std::u32string codes;
  for_each_code(text, [&](char32_t code) { codes += code; });
  return codes;
}

void append_utf8(std::string& text, char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  text.append(bytes.begin(), bytes.begin() + size);
}

std::string composed(std::string_view text) {
  utf8proc_uint8_t* start = nullptr;
  const auto size = utf8proc_map(bytes_of(text), std::ssize(text), &start, UTF8PROC_COMPOSE);
  const std::unique_ptr<void, void (*)(void*)> owner(start, std::free);
  if (size < 0) throw Error(utf8proc_errmsg(size));
  return {start, start + size};
}

char32_t folded(char32_t code) {
  auto letter = static_cast<utf8proc_int32_t>(code);
  if (utf8proc_get_property(letter)->decomp_type == UTF8PROC_DECOMP_TYPE_WIDE)
    utf8proc_decompose_char(letter, &letter, 1,
                            static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT),
                            nullptr);
  return static_cast<char32_t>(utf8proc_tolower(letter));
}

}  // namespace snug::data
