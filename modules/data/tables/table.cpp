module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.tables;

import :columns;
import :labels;
import :numbers;
import :sheet;
import :totals;

namespace snug::data {
namespace {

/// A record is a row's inputs, then its targets as floats or its label's code as a double.
class Records final : public Dataset {
 public:
  Records(File file, const Columns& columns, std::optional<Classes> classes)
      : file_(std::move(file)),
        input_bytes_(std::ssize(columns.inputs) * size_of(DType::F32)),
        target_bytes_(classes ? Bytes{sizeof(double)}
                              : std::ssize(columns.targets) * size_of(DType::F32)),
        rows_(file_.size() / (input_bytes_ + target_bytes_)),
        classes_(std::move(classes)) {}

  Index size() const override { return rows_; }

  void read(Index index, const TensorView& input, const TensorView& target) const override {
    const Bytes record = index * (input_bytes_ + target_bytes_);
    file_.read(record, std::span(input.data, input_bytes_));
    if (!classes_) {
      file_.read(record + input_bytes_, std::span(target.data, target_bytes_));
      return;
    }
    double code = 0;
    file_.read(record + input_bytes_, std::as_writable_bytes(std::span(&code, 1)));
    if (target.dtype == DType::I32)
      *target.as<std::int32_t>() = static_cast<std::int32_t>(classes_->target(code));
    else
      *target.floats() = static_cast<float>(classes_->target(code));
  }

 private:
  File file_;
  Bytes input_bytes_;
  Bytes target_bytes_;
  Index rows_;
  std::optional<Classes> classes_;
};

/// Parses the sheet's rows into records. Without `labels` the targets, if any, are numbers.
/// With `sets_origin`, the first row becomes the origin.
File parse_rows(Sheet& sheet, const Columns& columns, std::optional<char> decimal,
                LabelReader* labels, std::vector<double>& origin, bool sets_origin) {
  std::vector<std::size_t> numeric = columns.inputs;
  if (!labels) numeric.insert(numeric.end(), columns.targets.begin(), columns.targets.end());
  const std::size_t last = sheet.width() - 1;
  const bool last_is_filled = std::ranges::count(numeric, last) > 0 ||
                              (labels != nullptr && columns.targets.front() == last);

  NumberReader numbers(sheet, decimal);
  TotalsWatch totals(sheet, numeric);
  Spool records(sheet.name());
  std::vector<float> values(numeric.size());
  std::vector<float> record(numeric.size());
  do {
    sheet.check_row(last_is_filled);
    for (const std::size_t column : columns.spacers)
      if (!sheet.row()[column].empty())
        sheet.refuse(sheet.place(column),
                     "the column has a value but no name; name it, or list it in data.ignore");
    for (std::size_t i = 0; i < numeric.size(); ++i) {
      const double value = numbers.read(numeric[i]);
      if (sets_origin && i == origin.size() && i < columns.inputs.size()) origin.push_back(value);
      values[i] = static_cast<float>(value);
      record[i] = static_cast<float>(i < origin.size() ? value - origin[i] : value);
    }
    totals.add(values);
    records.append(std::as_bytes(std::span(record)));
    if (labels) {
      const double code = labels->read(numbers.try_read(columns.targets.front()));
      records.append(std::as_bytes(std::span(&code, 1)));
    }
  } while (sheet.next());
  numbers.finish();
  totals.finish();
  return std::move(records).finish();
}

Expectation expect(const std::filesystem::path& path, const TableOptions& options,
                   const Field& input, const TableSchema* known) {
  if (input.ids > 0)
    throw InputError(path.string() + " is read as a table of numbers, but the model takes tokens");
  const std::size_t inputs = input.shape.elements();
  Expectation expected{inputs, inputs + options.targets.size() + options.ignore.size()};
  if (known) expected.names = known->inputs;
  if (expected.names.empty())
    for (const ColumnRef& target : options.targets)
      if (const auto* name = std::get_if<std::string>(&target)) expected.names.push_back(*name);
  return expected;
}

std::vector<std::string> names_of(const Sheet& sheet, const std::vector<std::size_t>& columns) {
  std::vector<std::string> names;
  if (!sheet.header().empty())
    for (const std::size_t column : columns) names.push_back(sheet.header()[column]);
  return names;
}

}  // namespace

Table open_table(const std::filesystem::path& path, const TableOptions& options,
                 const SampleFormat& format, const TableSchema* known) {
  const Expectation expected = expect(path, options, format.input, known);
  const std::size_t targets = format.target.shape.elements();
  if (format.target.ids > 0 && targets != 1)
    throw InputError(path.string() + " can hold one class for each row, but the model needs " +
                     to_string(format.target.shape));
  Sheet sheet(path, options, expected);
  const Columns columns = training_columns(sheet, options, expected.inputs, targets, known);

  std::optional<LabelReader> labels;
  if (format.target.ids > 0 || (options.binary_labels && targets == 1))
    labels.emplace(sheet, columns.targets.front(), format.target.ids,
                   known ? &known->labels : nullptr);
  TableSchema schema{names_of(sheet, columns.inputs), names_of(sheet, columns.targets)};
  schema.has_unnamed = sheet.width() > columns.inputs.size() + targets + options.ignore.size();
  if (known) schema.origin = known->origin;
  File records = parse_rows(sheet, columns, options.decimal, labels ? &*labels : nullptr,
                            schema.origin, options.relative && known == nullptr);

  std::optional<Classes> classes;
  if (labels) {
    if (!options.header && sheet.header().empty()) labels->check_first_is_data();
    classes = labels->finish();
    schema.labels = std::move(classes->labels);
  }
  return {std::make_shared<Records>(std::move(records), columns, std::move(classes)),
          std::move(schema)};
}

DatasetPtr open_table_inputs(const std::filesystem::path& path, const TableOptions& options,
                             const Field& input, const TableSchema* known) {
  Expectation expected = expect(path, options, input, known);
  expected.may_be_one_column = expected.inputs == 1;
  Sheet sheet(path, options, expected);
  const Columns columns = prediction_columns(sheet, options, expected.inputs, known);
  std::vector<double> origin = known ? known->origin : std::vector<double>();
  return std::make_shared<Records>(
      parse_rows(sheet, columns, options.decimal, nullptr, origin, false), columns, std::nullopt);
}

}  // namespace snug::data
