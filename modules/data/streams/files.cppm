// Files as people save them: gzipped or not, and text in any encoding.
module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

export module snug.streams:files;

import snug.os;
import snug.textio;

export namespace snug::data {

/// Throws InputError, with a command that converts it, for a Parquet or an Arrow file.
void refuse_columnar(const File& file);

/// The file itself, or an unpacked copy if it is gzipped. It refuses a columnar one.
File unpacked(File file);
/// The same, but an empty file is an InputError.
File open_unpacked(const std::filesystem::path& path);

/// The name of a text's encoding, for a file without a byte-order mark. None is UTF-8.
using EncodingName = std::optional<std::string>;

enum class LineEnds : std::uint8_t { LineFeeds, AsWritten };

/// A text as UTF-8, however it was packed and encoded. Throws InputError for a binary file, or one
/// that is not valid in its encoding.
File open_plain_text(const std::filesystem::path& path, const EncodingName& encoding = {},
                     LineEnds line_ends = LineEnds::LineFeeds);

/// For a file that was found in a folder.
bool is_binary_file(const std::filesystem::path& path, const EncodingName& encoding);

/// The file, unpacked; or, if its encoding is named, a copy in UTF-8.
File open_encoded(const std::filesystem::path& path, const EncodingName& encoding);

/// Reads a stretch of `file`, which must outlive the reader.
inline TextReader text_of(const File& file, Bytes begin, Bytes end,
                          const std::optional<std::string>& encoding = {}) {
  return TextReader(
      [&file, end, at = begin](std::span<char> into) mutable {
        into = into.first(std::min<Bytes>(std::ssize(into), end - at));
        file.read(at, std::as_writable_bytes(into));
        at += std::ssize(into);
        return into.size();
      },
      encoding);
}

inline TextReader text_of(const File& file, const std::optional<std::string>& encoding = {}) {
  return text_of(file, 0, file.size(), encoding);
}

/// A temporary file that is written in many small parts.
class Spool {
 public:
  explicit Spool(std::string name) : file_(File::temporary(std::move(name))) {
    buffer_.reserve(buffer_bytes);
  }

  void append(std::span<const std::byte> bytes) {
    if (buffer_.size() + bytes.size() > buffer_bytes) flush();
    if (bytes.size() > buffer_bytes)
      file_.append(bytes);
    else
      buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
  }

  File finish() && {
    flush();
    return std::move(file_);
  }

 private:
  static constexpr std::size_t buffer_bytes = 32768;

  void flush() {
    file_.append(buffer_);
    buffer_.clear();
  }

  File file_;
  std::vector<std::byte> buffer_;
};

}  // namespace snug::data
