// CSV files as data sets. docs/reference/data.md says what is detected and what is refused.
module;
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

export module snug.tables;

export import snug.dataset;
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

/// Each value x becomes (x - mean) * factor. An empty one changes nothing.
struct Scaling {
  std::vector<float> mean;
  std::vector<float> factor;

  bool empty() const { return mean.empty(); }
  /// These take whole samples.
  void apply(std::span<float> values) const;
  void undo(std::span<float> values) const;
  /// Of a standardisation: one that keeps zero where it is, and gives a mean square of 1.
  Scaling uncentred() const;
};

/// Gives each input, or each float target, mean 0 and variance 1 over `dataset`. One that never
/// varies is only shifted.
Scaling standardization(const Dataset& dataset, const SampleFormat& format,
                        TensorView Sample::* part = &Sample::input);

DatasetPtr scaled(DatasetPtr dataset, Scaling inputs, Scaling targets = {});

/// How a table becomes what a model was trained on. It is saved with the weights.
struct Preparation {
  TableSchema schema;
  Scaling scaling;
  Scaling target_scaling;

  /// Does for arrays what the table reader does for a table.
  Scaling from_origin() const;
};

std::string to_json(const Preparation& preparation);
/// Throws InputError if the JSON is no preparation for samples of that format.
Preparation parse_preparation(std::string_view text, const SampleFormat& format);

}  // namespace snug::data
