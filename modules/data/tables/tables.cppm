// CSV files as data sets. docs/reference/data.md says what is detected and what is refused.
module;
#include <cstddef>
#include <filesystem>
#include <functional>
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

/// A column gives the model its number, or an input for each category; and then perhaps a flag.
struct InputColumn {
  std::vector<std::string> categories;  ///< sorted; empty for a column of numbers
  bool has_flag = false;                ///< which is 1 where the cell is missing

  bool is_numeric() const { return categories.empty(); }
  std::size_t width() const { return (is_numeric() ? 1 : categories.size()) + (has_flag ? 1 : 0); }
};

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
  /// Empty if each column is just a number. The whole file decides these, so that the model's width
  /// does not depend on which rows are held out.
  std::vector<InputColumn> columns;
  /// Each input's mean over the training rows that have it, less the origin. A missing number gets
  /// it. A category or a flag whose mean is 0 was never learned, so it stays 0.
  std::vector<float> fill;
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
  /// Is told of rows that are left out, and of cells that are not read as they stand.
  std::function<void(const std::string&)> notice = [](const std::string&) {};
};

/// The sizes of a model for a table.
struct TableSurvey {
  Index rows = 0;     ///< that have a target
  Index inputs = 0;   ///< with those of categories and flags
  Index targets = 0;  ///< columns
  /// One for each class that the model needs. Empty if the targets are quantities.
  std::vector<std::string> labels;
};

/// Unless `has_classes` tells, a single target is classes if it is text, or a few whole numbers.
TableSurvey survey_table(const std::filesystem::path& path, const TableOptions& options,
                         std::optional<bool> has_classes = {});

/// The inputs that look like ids or free text, from which nothing carries over to other rows.
std::vector<ColumnRef> id_columns(const std::filesystem::path& path, const TableOptions& options);

/// The header, or what stands in its place.
std::vector<std::string> column_names(const std::filesystem::path& path, TableOptions options);

struct Table {
  DatasetPtr dataset;
  TableSchema schema;
};

/// Training or validation data. With `known`, columns are matched by name in any order, and the
/// labels are the known ones. The whole file is checked at once: InputError names line and column.
/// A row without a target is left out. A flagged number is 0 until it is `prepared`.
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
  /// Sets the fill, and perhaps the scaling of the inputs. Categories and flags stay 0 or 1.
  void learn_inputs(const DatasetPtr& training, const SampleFormat& format, bool standardizes);
};

/// Filled and scaled.
DatasetPtr prepared(DatasetPtr dataset, const Preparation& preparation);

std::string to_json(const Preparation& preparation);
/// Throws InputError if the JSON is no preparation for samples of that format.
Preparation parse_preparation(std::string_view text, const SampleFormat& format);

}  // namespace snug::data
