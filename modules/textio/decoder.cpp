module;
#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

module snug.textio;

// The C library's. In a conda environment, <iconv.h> would rename them to those of GNU libiconv,
// which the adapters cannot take along.
extern "C" {
void* iconv_open(const char* to, const char* from);
std::size_t iconv(void* converter, char** in, std::size_t* in_left, char** out,
                  std::size_t* out_left);
int iconv_close(void* converter);
}

namespace snug {

Decoder::Decoder(const std::string& encoding, std::size_t unit)
    : converter_(nullptr, iconv_close), unit_(unit) {
  void* const opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1)
    throw InputError('"' + encoding + "\" is no encoding that this system knows; see iconv --list");
  converter_.reset(opened);
}

std::string Decoder::decode(std::string_view piece, bool is_last) {
  unfinished_ += piece;
  char* next = unfinished_.data();
  std::size_t left = unfinished_.size();
  std::string text;
  const auto convert = [&](char** bytes) {
    std::array<char, 4096> buffer;
    char* end = buffer.data();
    std::size_t room = buffer.size();
    const int fault = iconv(converter_.get(), bytes, &left, &end, &room) == SIZE_MAX ? errno : 0;
    text.append(buffer.data(), end);
    return fault;
  };
  while (left > 0) {
    const int fault = convert(&next);
    if (fault == EINVAL && !is_last) break;
    if (fault == 0 || fault == E2BIG) continue;
    text += "\uFFFD";
    has_replaced_ = true;
    next += std::min(unit_, left);
    left -= std::min(unit_, left);
  }
  unfinished_.erase(0, unfinished_.size() - left);
  if (is_last) convert(nullptr);  // some encodings hold a letter back, in case an accent follows
  return text;
}

}  // namespace snug
