module;
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <span>
#include <string>
#include <string_view>
#include <vector>

module snug.tokenizer;

import :characters;

namespace snug::data::tokenization {
namespace {

using Code = utf8proc_int32_t;

struct Range {
  char32_t first;
  char32_t last;
};

/// `tokenizers` normalizes by Unicode 9, so it leaves these alone. They cover the later marks and
/// the later characters that decompose or compose, and none that Unicode 9 would change.
constexpr auto after_unicode_9 = std::to_array<Range>({
    {0x558, 0x558},     {0x58B, 0x58C},     {0x5C8, 0x5C9},     {0x7FD, 0x7FD},
    {0x897, 0x8D3},     {0x9FE, 0x9FE},     {0xAFA, 0xAFF},     {0xB53, 0xB55},
    {0xC04, 0xC3C},     {0xCF3, 0xD00},     {0xD3B, 0xD3C},     {0xD81, 0xD81},
    {0xEBA, 0xEBA},     {0xECE, 0xECE},     {0x1715, 0x1715},   {0x180F, 0x180F},
    {0x1ABF, 0x1AF0},   {0x1CF7, 0x1CF7},   {0x1DF6, 0x1DFA},   {0x209D, 0x209F},
    {0x32FF, 0x32FF},   {0xA7F1, 0xA7F4},   {0xA82C, 0xA82C},   {0xA8FF, 0xA8FF},
    {0xAB69, 0xAB69},   {0x105C9, 0x107BF}, {0x10D24, 0x10F85}, {0x11070, 0x11074},
    {0x110C2, 0x110C2}, {0x11145, 0x11146}, {0x111C9, 0x111C9}, {0x111CE, 0x111CF},
    {0x11241, 0x11241}, {0x1133B, 0x1133B}, {0x11382, 0x113E2}, {0x1145E, 0x1145E},
    {0x1182C, 0x11B67}, {0x11D31, 0x1612F}, {0x16D63, 0x16F4F}, {0x16F7F, 0x16F87},
    {0x16FE4, 0x1B126}, {0x1CCD6, 0x1D128}, {0x1D250, 0x1D281}, {0x1D6A6, 0x1D6A6},
    {0x1DF95, 0x1DFFF}, {0x1E030, 0x1E6F5}, {0x1F16C, 0x1F16C}, {0x1FBF0, 0x1FBF9},
});

// BERT's steps class characters by Unicode 8. These cover what became a nonspacing mark in
// Unicode 9 or from another kind of mark, and all later punctuation.
constexpr auto later_nonspacing = std::to_array<Range>({
    {0x8D4, 0x8E1},
    {0x1885, 0x1886},
    {0x1DFB, 0x1DFB},
    {0xA8C5, 0xA8C5},
    {0xA9BD, 0xA9BD},
    {0x1123E, 0x1123E},
    {0x11438, 0x11446},
    {0x11C30, 0x11CB6},
    {0x1E000, 0x1E02A},
    {0x1E944, 0x1E94A},
});
constexpr auto later_punctuation = std::to_array<Range>({
    {0x61D, 0x61D},
    {0x9FD, 0xA76},
    {0xC77, 0xC84},
    {0x1B4E, 0x1B4F},
    {0x1B7D, 0x1B7F},
    {0x2E43, 0x2E7F},
    {0x10B9D, 0x11046},
    {0x112AA, 0x114C5},
    {0x11644, 0x1173B},
    {0x1173F, 0x1246F},
    {0x12475, 0x16A6D},
    {0x16B45, 0x1BC9E},
    {0x1DA8C, 0x10FFFF},
});

/// `tokenizers` starts one block at U+2B920, where Unicode has U+2B820.
constexpr auto chinese = std::to_array<Range>({
    {0x3400, 0x4DBF},
    {0x4E00, 0x9FFF},
    {0xF900, 0xFAFF},
    {0x20000, 0x2A6DF},
    {0x2A700, 0x2B81F},
    {0x2B920, 0x2CEAF},
    {0x2F800, 0x2FA1F},
});

bool is_among(char32_t code, std::span<const Range> ranges) {
  const auto range = std::ranges::lower_bound(ranges, code, {}, &Range::last);
  return range != ranges.end() && range->first <= code;
}

bool is_too_new(char32_t code) { return is_among(code, after_unicode_9); }

class Decomposition {
 public:
  Decomposition(char32_t code, NormalForm form)
      : size_(utf8proc_decompose_char(static_cast<Code>(code), codes_.data(), std::ssize(codes_),
                                      form.compatibility ? compatible : UTF8PROC_DECOMPOSE,
                                      nullptr)) {}

  std::span<const Code> codes() const { return std::span(codes_).first(size_); }

 private:
  static constexpr auto compatible = utf8proc_option_t(UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT);

  std::array<Code, 18> codes_{};  ///< the longest is U+FDFA's
  std::ptrdiff_t size_;
};

int combining_class(Code code) { return utf8proc_get_property(code)->combining_class; }

/// utf8proc's own ordering takes quadratic time in a run of marks.
void order_marks(std::vector<Code>& codes) {
  for (auto first = codes.begin(); first != codes.end();) {
    const auto end = std::ranges::find(first, codes.end(), 0, combining_class);
    std::ranges::stable_sort(first, end, {}, combining_class);
    first = end == codes.end() ? end : end + 1;
  }
}

}  // namespace

std::string_view first_character(std::string_view text) {
  std::size_t size = 1;
  while (size < text.size() && continues_character(text[size])) ++size;
  return text.substr(0, size);
}

std::string_view last_character(std::string_view text) {
  std::size_t at = text.empty() ? 0 : text.size() - 1;
  while (at > 0 && continues_character(text[at])) --at;
  return text.substr(at);
}

char32_t code_of(std::string_view text) {
  Code code = 0;
  utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  return static_cast<char32_t>(code);
}

bool is_space(char32_t code) {
  constexpr std::u32string_view others = U"\x85\xA0\x1680\x2028\x2029\x202F\x205F\x3000";
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return (code >= 0x2000 && code <= 0x200A) || others.find(code) != std::u32string_view::npos;
}

std::string_view without_first_spaces(std::string_view text) {
  while (!text.empty() && is_space(code_of(text))) text.remove_prefix(first_character(text).size());
  return text;
}

std::string_view without_last_spaces(std::string_view text) {
  while (!text.empty() && is_space(code_of(last_character(text))))
    text.remove_suffix(last_character(text).size());
  return text;
}

bool is_mark(char32_t code) {
  if (code == 0x1CF2 || code == 0x1CF3) return true;  // letters now, but marks in Unicode 9
  const utf8proc_category_t category = utf8proc_category(static_cast<Code>(code));
  return category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME && !is_too_new(code);
}

bool is_nonspacing_mark(char32_t code) {
  if (code == 0x1734 || code == 0x1171E) return true;  // spacing marks now
  return utf8proc_category(static_cast<Code>(code)) == UTF8PROC_CATEGORY_MN && !is_too_new(code) &&
         !is_among(code, later_nonspacing);
}

bool is_punctuation(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<Code>(code));
  if (code < 0x80) return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_SO;
  if (code == 0x166D || code == 0x111C9) return true;  // a symbol and a mark now
  return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO &&
         !is_among(code, later_punctuation);
}

bool is_chinese(char32_t code) { return code >= chinese[0].first && is_among(code, chinese); }

void append_lowercase(std::string& text, char32_t code) {
  append_utf8(text, static_cast<char32_t>(utf8proc_tolower(static_cast<Code>(code))));
  if (code == U'İ') append_utf8(text, U'\u0307');  // the one letter that becomes two characters
}

bool starts_segment(char32_t code, NormalForm form) {
  if (code < 0x80 || is_too_new(code)) return true;
  const auto first = static_cast<char32_t>(Decomposition(code, form).codes()[0]);
  const bool ends_hangul_syllable = first >= 0x1161 && first <= 0x11C2;
  return !is_mark(first) && !ends_hangul_syllable;
}

void append_normalized(std::string& text, std::string_view segment, NormalForm form) {
  if (const std::string_view first = first_character(segment); is_too_new(code_of(first))) {
    text += first;
    segment.remove_prefix(first.size());
  }
  std::vector<Code> codes;
  for (const char32_t code : code_points(segment)) {
    const Decomposition parts(code, form);
    codes.insert(codes.end(), parts.codes().begin(), parts.codes().end());
  }
  order_marks(codes);
  if (form.composed)
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes),
                                          utf8proc_option_t(UTF8PROC_COMPOSE | UTF8PROC_STABLE)));
  for (const Code code : codes) append_utf8(text, static_cast<char32_t>(code));
}

}  // namespace snug::data::tokenization
