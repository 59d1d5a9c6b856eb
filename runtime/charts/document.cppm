module;
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

export module snug.charts:document;

import snug.os;

export namespace snug {

/// A text file that is written a piece at a time, and gets its name only once it is whole.
class Document {
 public:
  /// It starts with `opening`, and replaces no file that starts otherwise. Makes any missing
  /// folder. Throws InputError if the file cannot be there.
  Document(const std::filesystem::path& path, std::string_view opening);

  void write(std::string_view text);
  void publish();

 private:
  void require_place_free() const;

  std::filesystem::path path_;
  std::string opening_;
  std::optional<PendingFile> file_;
  std::string pending_;
};

}  // namespace snug

namespace snug {

/// As a JSON string.
std::string quoted_name(std::string_view name);

}  // namespace snug
