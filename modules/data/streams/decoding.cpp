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

module snug.streams;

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
  Index bytes = 0;
  Index zeros = 0;
  Index controls = 0;  ///< those that no editor or terminal writes
  std::optional<Index> bad_line;

  Inspection(const File& file, const EncodingName& encoding) {
    std::string unchecked;  // may end inside a character
    TextReader text = text_of(file, encoding);
    is_verbatim = text.is_verbatim();
    for (std::string_view piece; !(piece = text.peek()).empty(); text.skip(piece.size())) {
      zeros += std::ranges::count(piece, '\0');
      has_return |= piece.find('\r') != std::string_view::npos;
      if (!bad_line) check(unchecked += piece, text.has_replaced());
      bytes += std::ssize(piece);
      controls += std::ranges::count_if(
          piece, [](unsigned char byte) { return byte < '\a' || (byte > '\r' && byte < 0x1A); });
      if (is_binary(/*is_named=*/true)) return;
    }
    if (!bad_line && !unchecked.empty()) bad_line = line_;
  }

  /// A file that the user named gets the benefit of any doubt.
  bool is_binary(bool is_named) const {
    constexpr Index few = 8;
    if (bad_line && controls > 0) return true;
    if (is_named) return zeros > std::max(few, bytes / 100);
    return zeros > 0 || controls > std::max(few, bytes / 1000);
  }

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

bool is_binary_file(const std::filesystem::path& path, const EncodingName& encoding) {
  return Inspection(unpacked(File::open(path)), encoding).is_binary(/*is_named=*/false);
}

File open_plain_text(const std::filesystem::path& path, const EncodingName& encoding,
                     LineEnds line_ends) {
  File file = unpacked(File::open(path));
  const Inspection found(file, encoding);
  if (found.is_binary(/*is_named=*/true))
    throw InputError(file.name() +
                     " is a binary file, or a text whose encoding must be named in data.encoding");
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
