module;
#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <format>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

module snug.data;

import :streams;

namespace snug::data {
namespace {

[[noreturn]] void refuse_encoding(const File& file, Index line, const EncodingName& encoding) {
  throw InputError(std::format(
      "{}: line {} is not valid {}; save the file as UTF-8, or name its encoding in data.encoding",
      file.name(), line, encoding.value_or("UTF-8 or UTF-16")));
}

/// What a pass over a file's decoded text shows.
struct Inspection {
  bool is_verbatim = true;  ///< the file itself is the text
  bool has_return = false;
  bool has_zero = false;
  bool has_control = false;  ///< one that no editor or terminal writes
  std::optional<Index> bad_line;

  Inspection(const File& file, const EncodingName& encoding) {
    std::string unchecked;  // may end inside a character
    TextReader text = text_of(file, encoding);
    is_verbatim = text.is_verbatim();
    for (std::string_view piece; !(piece = text.peek()).empty(); text.skip(piece.size())) {
      has_zero |= piece.find('\0') != std::string_view::npos;
      has_return |= piece.find('\r') != std::string_view::npos;
      if (!bad_line) check(unchecked += piece, text.has_replaced());
      has_control = has_control || std::ranges::any_of(piece, [](unsigned char byte) {
                      return byte < '\a' || (byte > '\r' && byte < 0x1A);
                    });
      if (is_binary()) return;
    }
    if (!bad_line && !unchecked.empty()) bad_line = line_;
  }

  bool is_binary() const { return bad_line && has_control; }

 private:
  void check(std::string& text, bool has_replaced) {
    constexpr std::size_t longest_character = 4;
    std::string_view valid = valid_utf8_start(text);
    if (has_replaced) valid = valid.substr(0, valid.find("\uFFFD"));
    line_ += std::ranges::count(valid, '\n');
    text.erase(0, valid.size());
    if (has_replaced || text.size() >= longest_character) bad_line = line_;
  }

  Index line_ = 1;
};

File decoded_copy(const File& file, const EncodingName& encoding, LineEnds line_ends) {
  Spool copy(file.name());
  TextReader text = text_of(file, encoding);
  for (std::string_view piece; !(piece = text.peek()).empty();) {
    const std::string_view part =
        line_ends == LineEnds::AsWritten ? piece : piece.substr(0, piece.find('\r'));
    copy.append(std::as_bytes(std::span(part)));
    text.skip(part.size());
    if (part.size() < piece.size() && text.take_line_end())
      copy.append(std::as_bytes(std::span("\n", 1)));
  }
  return std::move(copy).finish();
}

}  // namespace

std::optional<File> open_plain_text(const TextFile& source, const EncodingName& encoding,
                                    LineEnds line_ends) {
  File file = unpacked(File::open(source.path));
  const Inspection found(file, encoding);
  if (!source.is_named && (found.is_binary() || found.has_zero)) return std::nullopt;
  if (found.is_binary()) throw InputError(file.name() + " is a binary file, and no text");
  if (found.bad_line) refuse_encoding(file, *found.bad_line, encoding);
  if (found.is_verbatim && (!found.has_return || line_ends == LineEnds::AsWritten)) return file;
  return decoded_copy(file, encoding, line_ends);
}

File open_encoded(const std::filesystem::path& path, const EncodingName& encoding) {
  File file = open_unpacked(path);
  if (!encoding) return file;
  if (const auto line = Inspection(file, encoding).bad_line) refuse_encoding(file, *line, encoding);
  return decoded_copy(file, encoding, LineEnds::LineFeeds);
}

}  // namespace snug::data
