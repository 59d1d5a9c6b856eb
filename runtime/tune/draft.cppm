module;
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

module snug.tune:draft;

import snug.config;
import snug.json;

namespace snug {

/// A run file in the making. A key that is null has been removed on purpose, and stays so.
class Draft {
 public:
  Draft(std::filesystem::path file, std::string_view text, std::span<const std::string> overrides);

  /// A key is written "a.b". It counts as given if it is null, or is inside one that is.
  bool is_given(std::string_view key) const;
  /// Sets a key to that JSON, unless it is given.
  void set_default(std::string_view key, const std::string& value);

  /// One line for each section.
  std::string text() const;
  config::Run run(std::span<const std::string> overrides = {}) const;

 private:
  std::filesystem::path file_;
  json::Field root_;
};

}  // namespace snug
