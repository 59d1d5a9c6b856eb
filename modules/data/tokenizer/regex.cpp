module;
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cstdint>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <utility>

module snug.tokenizer;

import :regex;

namespace snug::data::tokenization {
namespace {

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string message_of(int error) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(error, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

}  // namespace

Regex::Regex(std::string_view pattern) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* const code =
      pcre2_compile(units(pattern), pattern.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error,
                    &offset, nullptr);
  if (!code) throw InputError("its pattern does not compile: " + message_of(error));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  std::uint32_t matches_empty = 0;
  pcre2_pattern_info(code, PCRE2_INFO_MATCHEMPTY, &matches_empty);
  if (matches_empty != 0)
    throw InputError("a pattern that matches the empty text is not supported");
  native_ = pcre2_jit_compile(code, PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD) == 0;
}

Matcher::Matcher(Regex regex)
    : regex_(std::move(regex)), data_(pcre2_match_data_create(1, nullptr), pcre2_match_data_free) {
  if (!data_) throw std::bad_alloc();
}

Match Matcher::find(std::string_view text, bool whole) {
  if (text.empty()) return {0, 0};
  auto* const data = static_cast<pcre2_match_data*>(data_.get());
  const auto match = regex_.native_ ? pcre2_jit_match : pcre2_match;
  const int result =
      match(static_cast<const pcre2_code*>(regex_.code_.get()), units(text), text.size(), 0,
            PCRE2_NO_UTF_CHECK | (whole ? 0 : PCRE2_PARTIAL_HARD), data, nullptr);
  if (result == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
  const PCRE2_SIZE* const span = pcre2_get_ovector_pointer(data);
  if (result == PCRE2_ERROR_PARTIAL) return {span[0], span[0]};
  if (result < 0) throw Unencodable("the pre-tokenizer's pattern fails: " + message_of(result));
  return {span[0], span[1]};
}

}  // namespace snug::data::tokenization
