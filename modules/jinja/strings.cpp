module;
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <iterator>
#include <span>
#include <string>
#include <string_view>

module snug.jinja;

import :meter;
import :strings;
import snug.streams;

namespace snug::jinja {
namespace {

bool continues(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

utf8proc_int32_t signed_code(char32_t code) { return static_cast<utf8proc_int32_t>(code); }

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(signed_code(code)); }

bool is_cased(char32_t code) { return is_lower(code) || is_upper(code); }

bool is_among(std::string_view character, const Characters& characters) {
  spend();
  return characters ? find_first(*characters, character) != npos : is_space(code_of(character));
}

void write_code(Writer& out, utf8proc_int32_t code) {
  std::string bytes;
  data::append_utf8(bytes, static_cast<char32_t>(code));
  out << bytes;
}

/// A letter such as ß or ﬁ has no capital of its own, and becomes the letters that it folds to.
void write_capital(Writer& out, char32_t code, bool is_title) {
  std::array<utf8proc_int32_t, 4> letters{signed_code(code)};
  const auto count = is_lower(code) ? utf8proc_decompose_char(letters[0], letters.data(), 4,
                                                              UTF8PROC_CASEFOLD, nullptr)
                                    : 1;
  if (count == 1) letters[0] = signed_code(code);
  write_code(out, is_title ? utf8proc_totitle(letters[0]) : utf8proc_toupper(letters[0]));
  for (const utf8proc_int32_t letter : std::span(letters).subspan(1, count - 1))
    write_code(out, is_title ? letter : utf8proc_toupper(letter));
}

void write_lower(Writer& out, std::string_view text, char32_t before) {
  while (!text.empty()) {
    const char32_t code = code_of(take_character(text));
    if (code == U'İ')
      out << "i\u0307";
    else if (code == U'Σ' && is_cased(before) && !is_cased(code_of(first_character(text))))
      out << "ς";
    else
      write_code(out, utf8proc_tolower(signed_code(code)));
    before = code;
  }
}

}  // namespace

std::string_view first_character(std::string_view text) {
  std::size_t size = 1;
  while (size < text.size() && continues(text[size])) ++size;
  return text.substr(0, size);
}

std::string_view last_character(std::string_view text) {
  std::size_t at = text.empty() ? 0 : text.size() - 1;
  while (at > 0 && continues(text[at])) --at;
  return text.substr(at);
}

std::string_view take_character(std::string_view& text) {
  const std::string_view character = first_character(text);
  text.remove_prefix(character.size());
  return character;
}

char32_t code_of(std::string_view character) {
  utf8proc_int32_t code = -1;
  if (!character.empty())
    utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(character.data()),
                     std::ssize(character), &code);
  return code < 0 ? U'\uFFFD' : static_cast<char32_t>(code);
}

Index count_characters(std::string_view text) {
  spend_on(text);
  return text.empty() ? 0 : std::ssize(text) - std::ranges::count_if(text.substr(1), continues);
}

std::size_t offset_of(std::string_view text, Index character) {
  std::string_view rest = text;
  for (; character > 0 && !rest.empty(); --character) take_character(rest);
  spend_on(text.substr(rest.size()));
  return text.size() - rest.size();
}

bool is_space(char32_t code) {
  return (code >= 0x09 && code <= 0x0D) || (code >= 0x1C && code <= 0x1F) || code == 0x85 ||
         (category_of(code) >= UTF8PROC_CATEGORY_ZS && category_of(code) <= UTF8PROC_CATEGORY_ZP);
}

bool is_printable(char32_t code) {
  return code == ' ' ||
         (category_of(code) != UTF8PROC_CATEGORY_CN && category_of(code) < UTF8PROC_CATEGORY_ZS);
}

bool is_letter(char32_t code) {
  return category_of(code) >= UTF8PROC_CATEGORY_LU && category_of(code) <= UTF8PROC_CATEGORY_LO;
}

bool is_digit(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_ND; }

bool is_lower(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_LL; }

bool is_upper(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_LU; }

std::string_view strip_start(std::string_view text, Characters characters) {
  while (!text.empty() && is_among(first_character(text), characters)) take_character(text);
  return text;
}

std::string_view strip_end(std::string_view text, Characters characters) {
  while (!text.empty() && is_among(last_character(text), characters))
    text.remove_suffix(last_character(text).size());
  return text;
}

std::string_view strip(std::string_view text, Characters characters) {
  return strip_start(strip_end(text, characters), characters);
}

std::size_t find_first(std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  if (part.size() > text.size()) return npos;
  // Unlike string_view's search, memmem is linear for any input.
  const void* found = memmem(text.data(), text.size(), part.data(), part.size());
  const std::size_t at = found ? static_cast<const char*>(found) - text.data() : npos;
  spend_on(text.substr(0, at));
  spend_on(part);
  return at;
}

std::size_t find_last(std::string_view text, std::string_view part) {
  if (part.size() > text.size()) return npos;
  for (std::size_t at = text.size() - part.size(); at != npos; --at) {
    spend_on(part);
    if (text.substr(at).starts_with(part)) return at;
  }
  return npos;
}

std::string to_lower(std::string_view text) {
  Writer out;
  write_lower(out, text, ' ');
  return out.take();
}

std::string to_upper(std::string_view text) {
  Writer out;
  while (!text.empty()) write_capital(out, code_of(take_character(text)), false);
  return out.take();
}

std::string capitalized(std::string_view text) {
  if (text.empty()) return {};
  Writer out;
  const char32_t first = code_of(take_character(text));
  write_capital(out, first, true);
  write_lower(out, text, first);
  return out.take();
}

}  // namespace snug::jinja
