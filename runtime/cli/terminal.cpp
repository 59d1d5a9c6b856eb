module;
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdio>
#include <format>
#include <iostream>
#include <string>
#include <string_view>

module snug.cli;

import snug.streams;

namespace snug::cli {
namespace {

/// The bytes of the character that starts with `lead`.
std::size_t size_from(char lead) {
  return std::max(std::countl_one(static_cast<unsigned char>(lead)), 1);
}

bool acts_on_a_terminal(char32_t code) {
  const bool controls =
      (code < 0x20 && code != '\n' && code != '\t') || (code >= 0x7F && code < 0xA0);
  return controls || (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const std::string_view character = text.substr(0, size_from(text[0]));
    const bool valid = data::valid_utf8_start(character) == character;
    if (!valid)
      safe += "\uFFFD";
    else if (const char32_t code = data::code_points(character)[0]; acts_on_a_terminal(code))
      safe += std::format("\\u{:04x}", static_cast<unsigned>(code));
    else
      safe += character;
    text.remove_prefix(valid ? character.size() : 1);
  }
  return safe;
}

void buffer_output() {
  static std::array<char, 16 * kib> buffer;
  std::setvbuf(stdout, buffer.data(), _IOFBF, buffer.size());
}

void show(std::string_view text) { std::cout << printable(text) << std::flush; }
void say(std::string_view text) { std::cerr << printable(text); }
void notice(const std::string& message) { say("snug: " + message + '\n'); }

Results::Results() : terminal_(isatty(STDOUT_FILENO) != 0) {}

Results::~Results() { std::cout << printable(unfinished_); }

void Results::write(std::string_view piece) {
  if (!terminal_) {
    std::cout << piece;
    return;
  }
  unfinished_ += piece;
  std::size_t whole = unfinished_.size();
  for (std::size_t back = 1; back <= std::min<std::size_t>(3, unfinished_.size()); ++back)
    if (size_from(unfinished_[unfinished_.size() - back]) > back) whole = unfinished_.size() - back;
  std::cout << printable(std::string_view(unfinished_).substr(0, whole));
  unfinished_.erase(0, whole);
}

}  // namespace snug::cli
