// From Oniguruma's syntax to PCRE2's. Only what is known to agree passes.
module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.tokenizer;

import :regex;

namespace snug::data::tokenization {
namespace {

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

bool is_punctuation(char letter) {
  return is_one_of(letter, R"( !"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)");
}

class Translator {
 public:
  explicit Translator(std::string_view pattern) : rest_(pattern) {}

  std::string run() && {
    while (!rest_.empty()) {
      if (rest_[0] == '\\')
        escape();
      else if (classes_ > 0)
        inside_class();
      else
        outside_class();
    }
    return std::move(result_);
  }

 private:
  void replace(std::size_t count, std::string_view with) {
    result_ += with;
    rest_.remove_prefix(std::min(count, rest_.size()));
  }
  void copy(std::size_t count) { replace(count, rest_.substr(0, count)); }
  char at(std::size_t offset) const { return offset < rest_.size() ? rest_[offset] : '\0'; }
  std::size_t through_brace() const { return std::min(rest_.find('}'), rest_.size()) + 1; }

  [[noreturn]] void refuse(std::size_t count) const {
    throw InputError(
        std::format(R"("{}" in its pattern is not supported)", rest_.substr(0, count)));
  }

  void escape() {
    const char letter = at(1);
    if (letter == 's' || letter == 'S')  // PCRE2's own takes U+180E too
      replace(2, letter == 's' ? R"(\p{White_Space})" : R"(\P{White_Space})");
    else if (is_one_of(letter, "pP") && at(2) == '{')
      property();
    else if (letter == 'u')
      replace(6, std::format(R"(\x{{{}}})", rest_.substr(2, 4)));
    else if (letter == 'v')
      replace(2, R"(\x0B)");
    else if (letter == 'x' && at(2) == '{')
      copy(through_brace());
    else if (is_one_of(letter, "dDfnrt") || is_punctuation(letter) ||
             (letter == 'x' && is_one_of(at(2), "01234567")))
      copy(2);
    else
      refuse(2);
  }

  void property() {
    const std::size_t size = through_brace();
    if (std::ranges::find(caseless_, true) != caseless_.end()) refuse(size);
    const std::string_view name = rest_.substr(3, size - 4);
    const bool category = name.size() <= 2 && is_one_of(at(3), "CLMNPSZ");
    // A bare script name would take the characters that the script shares with others.
    replace(size, std::format(R"(\{}{{{}{}}})", at(1), category ? "" : "sc:", name));
  }

  /// A class in a class is their union, so its brackets go.
  void inside_class() {
    if (rest_.starts_with("&&") || (at(0) == '[' && is_one_of(at(1), "^:]-"))) refuse(2);
    if (classes_ > 1 && (rest_.starts_with("]-") || rest_.starts_with("-]"))) refuse(2);
    if (rest_.starts_with("-[")) refuse(2);
    if (at(0) == '[') {
      ++classes_;
      replace(1, "");
    } else if (at(0) == ']') {
      replace(1, --classes_ == 0 ? "]" : "");
    } else {
      copy(1);
    }
  }

  void outside_class() {
    switch (at(0)) {
      case '^':
        refuse(1);
      case '[':
        ++classes_;
        copy(at(1) == '^' ? 2 : 1);
        if (at(0) == ']') copy(1);
        return;
      case '(':
        caseless_.push_back(rest_.starts_with("(?i:"));
        if (at(1) == '*') refuse(2);
        if (at(1) == '?' && !caseless_.back() && !is_one_of(at(2), ":=!>")) refuse(4);
        break;
      case ')':
        if (!caseless_.empty()) caseless_.pop_back();
        break;
      case '}':  // Oniguruma repeats the repetition
        if (is_one_of(at(1), "+?")) refuse(2);
        break;
      default:
        break;
    }
    copy(1);
  }

  std::string_view rest_;
  std::string result_;
  int classes_ = 0;             ///< that are open
  std::vector<bool> caseless_;  ///< for each open group
};

}  // namespace

std::string translate_pattern(std::string_view pattern) {
  if (std::ssize(pattern) > 16 * kib) throw InputError("its pattern is longer than 16 KiB");
  return Translator(pattern).run();
}

std::string literal_pattern(std::string_view text) {
  std::string pattern;
  for (const char letter : text) {
    if (is_punctuation(letter)) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

}  // namespace snug::data::tokenization
