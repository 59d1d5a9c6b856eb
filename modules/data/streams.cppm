// The two ends of a reader that parses a text file once, into a file of binary records.
module;
#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.data:streams;

import snug.os;

namespace snug::data {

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
