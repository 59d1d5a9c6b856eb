// The chosen columns of each row, as texts and a label.
module;
#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

module snug.text:text_rows;

import :cells;
import :named_cells;
import :texts;

namespace snug::data {

/// Whether a file to predict for has a text on each line, and no rows.
bool has_lines(const std::filesystem::path& path, const TextOptions& options);

class TextRows {
 public:
  /// The options must outlive it. Without a target, the rows are pairs or to be predicted for.
  TextRows(const TextOptions& options, std::vector<std::string> text_columns,
           const std::optional<std::string>& target = {});

  /// Calls `take` for each row. Throws InputError if the file has none.
  void read(const std::filesystem::path& path, const std::function<void()>& take);
  /// The same, but it also reads lines, and passes over no empty text.
  void read_inputs(const std::filesystem::path& path, const std::function<void()>& take);

  const std::vector<std::string>& text_columns() const { return names_; }
  // The rest are of the current row.
  const Cells& cells() const { return cells_; }
  const Cell& label() const { return *label_; }
  /// Empty for a null, and past the last column. Throws InputError if the row lacks a needed
  /// column, or has a list or an object for a text.
  LongText text(std::size_t column) const;

 private:
  const TextOptions& options_;
  std::vector<std::string> names_;
  NamedCells cells_;
  std::vector<const Cell*> texts_;
  const Cell* label_ = nullptr;
};

}  // namespace snug::data
