// Which columns of a file hold the texts and the target.
module;
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.text:columns;

import :texts;

namespace snug::data {

/// The one text column that a file or a row may lack even if it is named.
inline constexpr std::string_view optional_text = "text_pair";

/// Chooses by the options, and by the names and cells of a file's first rows. Names are given as
/// the file spells them. Each function throws an InputError that names the file.
class ColumnChoice {
 public:
  /// The options must outlive it.
  ColumnChoice(const std::filesystem::path& path, const TextOptions& options);

  std::string target() const;
  /// One text, or a pair that makes one sample. Without a `target`, they are to be predicted for.
  std::vector<std::string> texts(const std::optional<std::string>& target) const;
  /// An anchor, a positive and perhaps a negative.
  std::vector<std::string> pairs() const;

 private:
  struct Column {
    std::string name;
    std::string key;
    Bytes words = 0;  ///< of its cells that have letters
    Bytes prose = 0;  ///< of those that may have several words
  };

  const Column* find(std::string_view name) const;
  const Column& named(std::string_view setting, const std::string& name) const;
  std::vector<std::string> stated_texts(Index least) const;
  std::string obvious_text(const std::optional<std::string>& target) const;
  [[noreturn]] void refuse(std::string_view fault, std::string_view remedy) const;

  std::string file_;
  const TextOptions& options_;
  std::vector<Column> columns_;
};

}  // namespace snug::data
