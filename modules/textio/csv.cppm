// Delimited text, as spreadsheets and people write it.
module;
#include <cstddef>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

export module snug.textio:csv;

import :reader;

export namespace snug {

/// How much of a row is kept, so that no file can make one large.
struct CsvLimits {
  /// Later cells are counted, but read as empty.
  std::size_t cells = std::numeric_limits<std::size_t>::max();
  /// A longer cell is cut here and ends in "...", so that it is still longer.
  std::size_t cell_bytes = std::numeric_limits<std::size_t>::max();
};

class CsvRow {
 public:
  /// Where it starts, from 1.
  std::size_t line() const { return line_; }
  std::size_t cells() const { return cells_; }
  /// The number of cells, less the empty ones at the end.
  std::size_t filled() const { return filled_; }
  /// Each quote that opens a cell is closed, and ends the cell.
  bool well_quoted() const { return well_quoted_; }

  /// A cell without its quotes and the spaces around it; empty past the end.
  std::string_view operator[](std::size_t column) const {
    if (column >= ends_.size()) return {};
    const std::size_t begin = column == 0 ? 0 : ends_[column - 1];
    return {text_.data() + begin, ends_[column] - begin};
  }

 private:
  friend class CsvReader;

  std::size_t line_ = 0;
  std::size_t cells_ = 0;
  std::size_t filled_ = 0;
  bool well_quoted_ = true;
  std::string text_;
  std::vector<std::size_t> ends_;  ///< of each cell in `text_`
};

class CsvReader {
 public:
  /// A space as the separator stands for any run of white space.
  CsvReader(TextReader text, char separator, CsvLimits limits = {}, std::size_t first_line = 1)
      : text_(std::move(text)), separator_(separator), limits_(limits), line_(first_line) {}

  /// Moves to the next row that is not blank. False if there is none.
  bool next();
  /// Gets a cell's text in parts, of which none is empty.
  using OnPart = std::function<void(std::size_t column, std::string_view part)>;
  /// Moves to the next row, even a blank one, and keeps none of its text. `take` gets that with the
  /// spaces around it, but for those after a separator if it `skips_spaces`.
  bool stream_next(const OnPart& take, bool skips_spaces);
  const CsvRow& row() const { return row_; }

 private:
  bool ends_cell(char letter) const;
  void read_row();
  std::string_view read_cell();
  std::string_view read_plain();
  template <class Keep>
  void read_quoted(const Keep& take);
  void keep(std::string_view part);

  TextReader text_;
  char separator_;
  CsvLimits limits_;
  std::size_t line_;
  CsvRow row_;
  std::string cell_;    ///< gathers a cell that is quoted, long, or in two pieces of the text
  std::string quoted_;  ///< holds a quoted one while what follows its quote is checked
};

/// A cell for a comma-separated row, in quotes if it needs them.
std::string csv_cell(std::string_view value);

}  // namespace snug
