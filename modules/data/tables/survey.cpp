// What a table tells before there is a model for it.
module;
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

module snug.tables;

import :columns;
import :labels;
import :numbers;
import :profile;
import :sheet;

namespace snug::data {

TableSurvey survey_table(const std::filesystem::path& path, const TableOptions& options,
                         std::optional<bool> has_classes) {
  Sheet sheet(path, options, expect(options, 0, nullptr));
  const Columns columns = training_columns(sheet, options, nullptr);
  const Profile profile(sheet, columns);
  TableSurvey survey{profile.rows(), static_cast<Index>(profile.width()),
                     std::ssize(columns.targets)};
  if (survey.targets > 1 || !has_classes.value_or(profile.target().looks_like_classes()))
    return survey;
  constexpr Index most_labels = 100'000;
  NumberReader numbers(sheet, options.decimal);
  LabelReader labels(sheet, columns.targets.front(), most_labels, nullptr);
  for_each_row(sheet, columns, [&] { labels.read(numbers.try_read(columns.targets.front())); });
  survey.labels = labels.spellings();
  return survey;
}

std::vector<ColumnRef> id_columns(const std::filesystem::path& path, const TableOptions& options) {
  Sheet sheet(path, options, expect(options, 0, nullptr));
  const Profile profile(sheet, training_columns(sheet, options, nullptr));
  std::vector<ColumnRef> ids;
  for (const ColumnProfile& column : profile.columns()) {
    const std::string name = sheet.header().empty() ? "" : sheet.header()[column.position];
    if (column.looks_like_ids(name))
      ids.push_back(name.empty() ? ColumnRef(static_cast<Index>(column.position)) : name);
  }
  return ids;
}

std::vector<std::string> column_names(const std::filesystem::path& path, TableOptions options) {
  options.header = true;
  return Sheet(path, options, {}).header();
}

}  // namespace snug::data
