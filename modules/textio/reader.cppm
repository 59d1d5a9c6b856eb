module;
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

export module snug.textio:reader;

import snug.core;

export namespace snug {

/// Turns bytes into UTF-8, a piece at a time.
class Decoder {
 public:
  /// `encoding` is a name that iconv knows, or it throws InputError. `unit` is its smallest
  /// character's size.
  explicit Decoder(const std::string& encoding, std::size_t unit = 1);

  /// A character may be split between two pieces. What is no character becomes U+FFFD.
  std::string decode(std::string_view piece, bool is_last = true);
  bool has_replaced() const { return has_replaced_; }

 private:
  std::unique_ptr<void, int (*)(void*)> converter_;
  std::size_t unit_;
  std::string unfinished_;
  bool has_replaced_ = false;
};

/// Text as UTF-8, a small piece at a time, without its byte-order mark. Bytes that are
/// taken for UTF-8 are passed on unchecked.
class TextReader {
 public:
  /// Fills a buffer with the next bytes and returns their count, which is short only at the end.
  using Source = std::function<std::size_t(std::span<char>)>;

  /// `encoding` is that of a text without a byte-order mark.
  explicit TextReader(Source source, const std::optional<std::string>& encoding = {});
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

  /// Whether it gives the very bytes of its source.
  bool is_verbatim() const { return !decoder_ && !has_mark_; }
  /// Whether any bytes so far were no character of their encoding.
  bool has_replaced() const { return decoder_ && decoder_->has_replaced(); }

 private:
  void refill();

  Source source_;  ///< empty once it has run out
  std::optional<Decoder> decoder_;
  bool has_mark_ = false;
  std::string piece_;
  std::size_t at_ = 0;
};

/// All that a TextReader gives for a file. Throws InputError if it cannot be read, or is larger
/// than `most`.
std::string read_text(const std::filesystem::path& path, Bytes most);

}  // namespace snug
