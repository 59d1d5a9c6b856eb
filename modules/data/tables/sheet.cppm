// The table inside a CSV file: its separator, its header and its rows.
module;
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

module snug.tables:sheet;

import snug.dataset;
import snug.streams;
import snug.tables;

namespace snug::data {

/// No number, label or column name is longer; of other cells only this much is read.
inline constexpr std::size_t longest_cell = 200;

/// What the model and the config say of a table.
struct Expectation {
  std::size_t inputs = 0;          ///< 0 if there is no model yet
  std::size_t columns = 0;         ///< inputs, targets and ignored ones
  std::vector<std::string> names;  ///< that a header would have
  bool may_be_one_column = false;

  CsvLimits limits() const {
    return {.cells = inputs > 0 ? columns + 1000 : 100'000, .cell_bytes = longest_cell};
  }
};

struct Layout {
  char separator = ',';
  std::size_t first_line = 1;  ///< of the table, below any title
  bool header = false;
};

/// Of a table with that many input columns, at most.
Expectation expect(const TableOptions& options, std::size_t inputs, const TableSchema* known);

/// Looks at the first rows of the file. Throws InputError if they can be read in two ways.
Layout find_layout(const File& file, const TableOptions& options, const Expectation& expected);

struct Place {
  std::size_t line = 0;
  std::size_t column = 0;
};

class Sheet {
 public:
  /// Stops at the first row of data. Throws InputError if there is none.
  Sheet(const std::filesystem::path& path, const TableOptions& options,
        const Expectation& expected);
  Sheet(const Sheet&) = delete;

  const std::string& name() const { return file_.name(); }
  char separator() const { return layout_.separator; }
  /// The name of each column; empty if the file has no header.
  const std::vector<std::string>& header() const { return header_; }
  std::size_t width() const { return width_; }

  const CsvRow& row() const { return reader_.row(); }
  Place place(std::size_t column) const { return {row().line(), column}; }
  bool next() { return reader_.next(); }
  /// Goes back to the first row of data.
  void rewind();

  /// Refuses a row whose cells may not be in their columns. A shift shows in the last column if
  /// that is used and always filled; if not, only in the number of separators.
  void check_row(bool last_is_used);

  /// For a message.
  std::string name_of(std::size_t column) const;
  /// As in "t.csv: line 2, column "x": " and then the text.
  std::string at(Place place, std::string_view text) const;
  /// These throw an InputError that names the file, and the line and column if given.
  [[noreturn]] void refuse(std::string_view fault) const;
  [[noreturn]] void refuse(std::size_t line, std::string_view fault) const;
  [[noreturn]] void refuse(Place place, std::string_view fault) const;

 private:
  File file_;
  Layout layout_;
  CsvLimits limits_;
  CsvReader reader_;
  std::vector<std::string> header_;
  std::size_t width_ = 0;
  std::size_t first_line_ = 0;   ///< of the data
  std::size_t first_cells_ = 0;  ///< on that line
  bool last_has_gap_ = false;
  std::size_t uneven_line_ = 0;   ///< the first with another number of cells
  std::size_t uneven_cells_ = 0;  ///< on that line
};

}  // namespace snug::data
