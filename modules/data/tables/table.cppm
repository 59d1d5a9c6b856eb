// CSV files as data sets. docs/reference/data.md says what is detected and what is refused.
module;
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

export module snug.tables:table;

import snug.dataset;
import snug.streams;

export namespace snug::data {

/// What another file needs in order to be read as the training file was.
struct TableSchema {
  std::vector<std::string> inputs;   ///< column names in the model's order; empty with no header
  std::vector<std::string> targets;  ///< likewise
  /// Class i is labels[i]. Empty if the targets are used as the numbers they are.
  std::vector<std::string> labels;
  /// Taken from each input before it is rounded to a float; empty for none.
  std::vector<double> origin;
  /// Some columns were passed over for having no name, such as row numbers.
  bool has_unnamed = false;
};

/// A name in any letter case, or a number from 0; a negative one counts from the end.
using ColumnRef = std::variant<std::string, Index>;

struct TableOptions {
  std::vector<ColumnRef> targets;
  std::vector<ColumnRef> ignore;
  std::optional<char> separator;  ///< this and the next two are detected when absent
  std::optional<char> decimal;
  std::optional<bool> header;
  EncodingName encoding;
  bool binary_labels = false;  ///< a single float target may be two labels, which become 0 and 1
  /// Without a known schema, the first row is the origin. A float cannot tell apart large values
  /// that are close, such as timestamps, but can hold their differences.
  bool relative = false;
};

struct Table {
  DatasetPtr dataset;
  TableSchema schema;
};

/// Training or validation data. With `known`, columns are matched by name in any order, and the
/// labels are the known ones. The whole file is checked at once: InputError names line and column.
Table open_table(const std::filesystem::path& path, const TableOptions& options,
                 const SampleFormat& format, const TableSchema* known = nullptr);

/// Rows to predict for. Target and ignored columns may be present, even with empty cells, or
/// absent. `read` leaves its target view alone.
DatasetPtr open_table_inputs(const std::filesystem::path& path, const TableOptions& options,
                             const Field& input, const TableSchema* known);

}  // namespace snug::data
