module;
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

export module snug.charts:document;

import snug.memory;

export namespace snug {

/// A text file that is written a piece at a time, and gets its name only once it is whole.
class Document {
 public:
  /// Makes any missing folder. Throws InputError if the file cannot be there.
  explicit Document(const std::filesystem::path& path);
  Document(const Document&) = delete;
  ~Document();

  void write(std::string_view text);
  void publish();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  std::optional<File> file_;
  std::string pending_;
};

}  // namespace snug

namespace snug {

/// As a JSON string.
std::string quoted_name(std::string_view name);

}  // namespace snug
