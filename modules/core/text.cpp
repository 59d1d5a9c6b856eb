module;
#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

module snug.core;

namespace snug {
namespace {

/// The bytes of the character that `text` starts with; 0 if it is not UTF-8, or is cut short.
std::size_t character_size(std::string_view text) {
  const char32_t lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  std::size_t size = 2;
  for (const char32_t limit : {0xE0, 0xF0}) size += lead >= limit ? 1 : 0;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < size) return 0;
  char32_t code = lead & (0x7FU >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  const bool overlong = (size == 3 && code < 0x800) || (size == 4 && code < 0x10000);
  const bool surrogate = code >= 0xD800 && code < 0xE000;
  return overlong || surrogate || code > 0x10FFFF ? 0 : size;
}

}  // namespace
namespace {

constexpr std::size_t piece_bytes = 32768;  // even, so that no UTF-16 unit is split
constexpr char32_t replacement = 0xFFFD;

}  // namespace

TextReader::TextReader(Source source) : source_(std::move(source)) {
  refill();
  // Without a mark, UTF-16 shows by the zero half of its first letter.
  const bool half_zero = piece_.size() >= 2 && (piece_[0] == '\0') != (piece_[1] == '\0');
  if (half_zero || piece_.starts_with("\xFF\xFE") || piece_.starts_with("\xFE\xFF")) {
    const bool big = half_zero ? piece_[0] == '\0' : piece_[0] == '\xFE';
    encoding_ = big ? Encoding::Utf16Big : Encoding::Utf16Little;
    convert_utf16();
  }
  if (piece_.starts_with("\xEF\xBB\xBF")) at_ = 3;
}

void TextReader::refill() {
  at_ = 0;
  piece_.resize(piece_bytes);
  piece_.resize(source_(piece_));
  if (piece_.size() < piece_bytes) source_ = nullptr;
  if (encoding_ != Encoding::Utf8) convert_utf16();
}

void TextReader::convert_utf16() {
  const std::string bytes = std::exchange(piece_, {});
  const std::size_t high_byte = encoding_ == Encoding::Utf16Big ? 0 : 1;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    const char32_t unit = static_cast<unsigned char>(bytes[at + high_byte]) << 8 |
                          static_cast<unsigned char>(bytes[at + 1 - high_byte]);
    const char32_t high = std::exchange(high_surrogate_, 0);
    const bool low = (unit & 0xFC00) == 0xDC00;
    if ((high != 0) != low) append_utf8(piece_, replacement);  // half a pair
    if ((unit & 0xFC00) == 0xD800)
      high_surrogate_ = unit;
    else if (!low)
      append_utf8(piece_, unit);
    else if (high != 0)
      append_utf8(piece_, 0x10000 + ((high & 0x3FF) << 10 | (unit & 0x3FF)));
  }
  if (!source_ && (high_surrogate_ != 0 || bytes.size() % 2 != 0)) append_utf8(piece_, replacement);
}

std::string read_text(const std::filesystem::path& path, Bytes most) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    throw InputError(path.string() + " is a folder, not a file");
  std::ifstream file(path, std::ios::binary);
  if (!file)
    throw InputError("cannot open " + path.string() + ": " +
                     std::generic_category().message(errno));
  TextReader reader([&](std::span<char> into) {
    return static_cast<std::size_t>(file.read(into.data(), std::ssize(into)).gcount());
  });
  std::string text;
  try {
    std::error_code unknown;  // as of a pipe, which is refused once it has given too much
    if (const auto size = std::filesystem::file_size(path, unknown); !unknown)
      require_size(static_cast<Bytes>(size), most);
    for (std::string_view piece; !(piece = reader.peek()).empty(); reader.skip(piece.size())) {
      require_size(std::ssize(text) + std::ssize(piece), most);
      text += piece;
    }
  } catch (const InputError& error) {
    throw InputError(path.string() + ": " + error.what());
  }
  return text;
}

std::string_view valid_utf8_start(std::string_view text) {
  std::size_t at = 0;
  for (std::size_t size = 1; size > 0 && at < text.size(); at += size)
    size = character_size(text.substr(at));
  return text.substr(0, at);
}

void append_utf8(std::string& text, char32_t code) {
  int tail = 0;  // continuation bytes
  for (const char32_t limit : {0x80, 0x800, 0x10000}) tail += code >= limit ? 1 : 0;
  const char32_t lead = tail == 0 ? 0 : 0xFF80U >> tail;
  text += static_cast<char>(lead | code >> (6 * tail));
  while (tail-- > 0) text += static_cast<char>(0x80 | (code >> (6 * tail) & 0x3F));
}

}  // namespace snug
