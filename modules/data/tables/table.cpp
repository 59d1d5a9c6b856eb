module;
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <format>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.tables;

import :columns;
import :inputs;
import :labels;
import :numbers;
import :profile;
import :sheet;
import :totals;

namespace snug::data {
namespace {

/// A record is a float for each input column, then the targets as floats or a label's code as a
/// double.
class Records final : public Dataset {
 public:
  Records(File file, const Columns& columns, const TableSchema& schema,
          std::optional<Classes> classes)
      : file_(std::move(file)),
        inputs_(schema.columns),
        input_bytes_(std::ssize(columns.inputs) * size_of(DType::F32)),
        target_bytes_(classes ? Bytes{sizeof(double)}
                              : std::ssize(columns.targets) * size_of(DType::F32)),
        rows_(file_.size() / (input_bytes_ + target_bytes_)),
        classes_(std::move(classes)) {}

  Index size() const override { return rows_; }

  void read(Index index, const TensorView& input, const TensorView& target) const override {
    const Bytes record = index * (input_bytes_ + target_bytes_);
    file_.read(record, std::span(input.data, input_bytes_));
    expand(inputs_, std::span(input.floats(), input.elements()));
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
  std::vector<InputColumn> inputs_;
  Bytes input_bytes_;
  Bytes target_bytes_;
  Index rows_;
  std::optional<Classes> classes_;
};

/// Parses the sheet's rows into records. Without `labels` the targets, if any, are numbers.
/// With `sets_origin`, each column's first number becomes its origin.
File parse_rows(Sheet& sheet, const Columns& columns, const TableOptions& options,
                LabelReader* labels, TableSchema& schema, bool sets_origin) {
  NumberReader numbers(sheet, options.decimal);
  InputReader inputs(sheet, columns.inputs, numbers, schema, sets_origin);
  std::vector<std::size_t> numeric = inputs.numeric_columns();
  if (!labels) numeric.insert(numeric.end(), columns.targets.begin(), columns.targets.end());
  TotalsWatch totals(sheet, numeric);
  Spool records(sheet.name());
  std::vector<float> record;
  std::vector<float> values;
  const Index left_out = for_each_row(sheet, columns, [&] {
    record.clear();
    values.clear();
    inputs.read(record, values);
    for (std::size_t i = 0; !labels && i < columns.targets.size(); ++i) {
      const std::optional<double> value = numbers.read(columns.targets[i]);
      if (!value)
        sheet.refuse(sheet.place(columns.targets[i]),
                     quote(sheet.row()[columns.targets[i]]) + " is not a number");
      record.push_back(values.emplace_back(static_cast<float>(*value)));
    }
    totals.add(values);
    records.append(std::as_bytes(std::span(record)));
    if (labels) {
      const double code = labels->read(numbers.try_read(columns.targets.front()));
      records.append(std::as_bytes(std::span(&code, 1)));
    }
  });
  numbers.finish();
  totals.finish();
  inputs.tell(options.notice);
  if (left_out > 0)
    options.notice(std::format("{}: left out {} whose target is missing", sheet.name(),
                               counted(left_out, "row")));
  return std::move(records).finish();
}

std::size_t width_of(const std::filesystem::path& path, const Field& input) {
  if (input.ids > 0)
    throw InputError(path.string() + " is read as a table of numbers, but the model takes tokens");
  return input.shape.elements();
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
  const Expectation expected = expect(options, width_of(path, format.input), known);
  const std::size_t targets = format.target.shape.elements();
  if (format.target.ids > 0 && targets != 1)
    throw InputError(path.string() + " can hold one class for each row, but the model needs " +
                     to_string(format.target.shape));
  Sheet sheet(path, options, expected);
  const Columns columns = training_columns(sheet, options, known);
  if (columns.targets.size() != targets)
    sheet.refuse(std::format("data.target has {}, but the model needs {}",
                             counted(columns.targets.size(), "column"), targets));
  TableSchema schema = known ? *known : TableSchema{};
  schema.inputs = names_of(sheet, columns.inputs);
  schema.targets = names_of(sheet, columns.targets);
  schema.has_unnamed = sheet.width() > columns.inputs.size() + targets + options.ignore.size();
  if (known) {
    check_inputs(sheet, columns.inputs.size(), expected.inputs);
  } else {
    const Profile profile(sheet, columns);
    schema.columns = profile.inputs();
    const std::string summary = profile.summary();
    check_inputs(sheet, profile.width(), expected.inputs, summary);
    if (!summary.empty())
      options.notice(
          std::format("{} gives {}{}", sheet.name(), counted(expected.inputs, "input"), summary));
  }

  std::optional<LabelReader> labels;
  if (format.target.ids > 0 || (options.binary_labels && targets == 1))
    labels.emplace(sheet, columns.targets.front(), format.target.ids,
                   known ? &known->labels : nullptr);
  File records = parse_rows(sheet, columns, options, labels ? &*labels : nullptr, schema,
                            options.relative && known == nullptr);

  std::optional<Classes> classes;
  if (labels) {
    if (!options.header && sheet.header().empty()) labels->check_first_is_data();
    classes = labels->finish();
    schema.labels = std::move(classes->labels);
  }
  return {std::make_shared<Records>(std::move(records), columns, schema, std::move(classes)),
          schema};
}

DatasetPtr open_table_inputs(const std::filesystem::path& path, const TableOptions& options,
                             const Field& input, const TableSchema* known) {
  Expectation expected = expect(options, width_of(path, input), known);
  expected.may_be_one_column = expected.inputs == 1;
  Sheet sheet(path, options, expected);
  const Columns columns = prediction_columns(sheet, options, expected.inputs, known);
  TableSchema schema = known ? *known : TableSchema{};
  File records = parse_rows(sheet, columns, options, nullptr, schema, false);
  return std::make_shared<Records>(std::move(records), columns, schema, std::nullopt);
}

}  // namespace snug::data
