module;
#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

export module snug.core:text;

import :bytes;

export namespace snug {

/// Text as UTF-8, a small piece at a time, without its byte-order mark; UTF-16 is converted.
class TextReader {
 public:
  /// Fills a buffer with the next bytes and returns their count, which is short only at the end.
  using Source = std::function<std::size_t(std::span<char>)>;

  explicit TextReader(Source source);
  explicit TextReader(std::string_view utf8_text) : piece_(utf8_text) {}

  /// Some of the text that comes next, valid until the next call. Empty only at the end.
  std::string_view peek() {
    while (at_ == piece_.size() && source_) refill();
    return std::string_view(piece_).substr(at_);
  }
  /// Passes over the first `count` bytes of what `peek` gave.
  void skip(std::size_t count) { at_ += count; }

  bool take(char letter) {
    if (!peek().starts_with(letter)) return false;
    ++at_;
    return true;
  }
  /// Passes over an LF, CRLF or CR, if one comes next.
  bool take_line_end() {
    const bool carriage_return = take('\r');
    return take('\n') || carriage_return;
  }

 private:
  enum class Encoding { Utf8, Utf16Little, Utf16Big };

  void refill();
  void convert_utf16();

  Source source_;  ///< empty once it has run out
  Encoding encoding_ = Encoding::Utf8;
  std::string piece_;
  std::size_t at_ = 0;
  char32_t high_surrogate_ = 0;  ///< whose other half may be in the next piece
};

/// All that a TextReader gives for a file. Throws InputError if it cannot be read, or is larger
/// than `most`.
std::string read_text(const std::filesystem::path& path, Bytes most);

/// All of `text` before the first character that is not UTF-8, or is cut short.
std::string_view valid_utf8_start(std::string_view text);

void append_utf8(std::string& text, char32_t code);

}  // namespace snug
