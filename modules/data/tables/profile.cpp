module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <format>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

module snug.tables;

import :columns;
import :numbers;
import :profile;
import :sheet;

namespace snug::data {
namespace {

constexpr std::size_t most_categories = 1000;
constexpr std::size_t few_values = 20;
constexpr Index most_named = 5;

/// As categories, amounts such as "$5" or "1 000" would lose their order, and nobody would know.
bool is_amount(std::string_view text) {
  std::string bare = standard_spelling(text);
  for (const std::string_view sign : {"%", "$", "€", "£", "¥", "(", ")", " ", "\u00A0"})
    for (std::size_t at = bare.find(sign); at != std::string::npos; at = bare.find(sign, at))
      bare.erase(at, sign.size());
  return is_number(bare);
}

void count(ColumnProfile& column, const CsvRow& row) {
  const std::string_view text = row[column.position];
  if (is_number(text)) {
    column.counts_rows = column.counts_rows && (text == std::to_string(column.numbers) ||
                                                text == std::to_string(column.numbers + 1));
    ++column.numbers;
  } else if (is_missing_input(text)) {
    ++column.gaps;
  } else {
    if (column.texts == 0) {
      column.first_stray = row.line();
      column.strays = quote(text) + " is not a number";
    } else if (column.texts < most_named) {
      column.strays += std::format(", nor is {} on line {}", quote(text), row.line());
    }
    ++column.texts;
    column.amounts += is_amount(text) ? 1 : 0;
  }
}

}  // namespace

bool ColumnProfile::is_text() const {
  if (2 * amounts > texts) return false;
  // The second kind is a short list of codes, such as 1, 2, 3 and "more".
  return texts > numbers || (texts >= 5 && 10 * texts >= numbers && values.size() <= few_values);
}

bool ColumnProfile::looks_like_classes() const {
  if (texts > 0) return is_text();
  const auto is_fraction = [](const std::string& text) {
    const double number = parse_number(text, '.').value_or(parse_number(text, ',').value_or(0));
    return number != std::floor(number);
  };
  return values.size() <= few_values && 2 * std::ssize(values) <= numbers &&
         std::ranges::none_of(std::views::values(values), is_fraction);
}

bool ColumnProfile::looks_like_ids(const std::string& name) const {
  if (texts > 0)
    return 2 * amounts <= texts && 10 * texts >= numbers &&
           std::ranges::count_if(std::views::values(values),
                                 [](const std::string& text) { return !is_number(text); }) >= 10 &&
           (values.size() > most_categories || 2 * std::ssize(values) > texts + numbers);
  // "id", "user_id" and "UserId", but not "paid".
  if (const std::size_t stem = name.size() - 2;
      name.size() >= 2 && likeness(name.substr(stem)) == "id")
    if (stem == 0 || std::string_view("_ .-").find(name[stem - 1]) != std::string_view::npos ||
        (name[stem] == 'I' && name[stem - 1] >= 'a'))
      return true;
  return counts_rows && gaps == 0 && numbers >= 10;
}

Profile::Profile(Sheet& sheet, const Columns& columns) : sheet_(sheet) {
  if (columns.inputs.empty())
    sheet.refuse("there is no input column; check data.ignore and data.separator");
  for (const std::size_t position : columns.inputs) columns_.push_back({position});
  target_.position = columns.targets.front();
  const auto collect = [&](ColumnProfile& column, std::size_t most) {
    const std::string_view text = sheet.row()[column.position];
    if (column.values.size() > most || is_missing_input(text)) return;
    // In a short code, such as the genotype "Aa", letter case may be the meaning.
    const std::string spelling = standard_spelling(text);
    column.values.try_emplace(text.size() <= 2 ? spelling : likeness(text), spelling);
  };
  for_each_row(sheet, columns, [&] {
    ++rows_;
    for (ColumnProfile& column : columns_) count(column, sheet.row());
    count(target_, sheet.row());
    collect(target_, few_values);
  });
  sheet.rewind();
  // A second pass, since the values of every column of numbers would take much memory.
  if (std::ranges::all_of(columns_, [](const ColumnProfile& each) { return each.texts == 0; }))
    return;
  for_each_row(sheet, columns, [&] {
    for (ColumnProfile& column : columns_)
      if (column.texts > 0) collect(column, most_categories);
  });
  sheet.rewind();
}

std::vector<InputColumn> Profile::inputs() const {
  std::vector<InputColumn> inputs;
  for (const ColumnProfile& column : columns_) {
    const Place place{column.first_stray, column.position};
    if (column.texts > 0 && !column.is_text())
      sheet_.refuse(
          place, std::format("{}{}; correct or empty such cells, or list the column in data.ignore",
                             column.strays,
                             column.texts > most_named
                                 ? std::format(", nor are {} more", column.texts - most_named)
                                 : ""));
    if (column.values.size() > most_categories)
      sheet_.refuse(
          place, std::format("the column has more than {} different texts, which is the limit for "
                             "categories; list it in data.ignore",
                             most_categories));
    const auto spellings = std::views::values(column.values);
    inputs.push_back({{spellings.begin(), spellings.end()}, column.gaps > 0});
  }
  if (summary().empty()) inputs.clear();
  return inputs;
}

std::size_t Profile::width() const {
  std::size_t width = 0;
  for (const InputColumn& column : inputs()) width += column.width();
  return std::max(width, columns_.size());
}

std::string Profile::summary() const {
  const auto list = [&](std::string_view title, const auto& count_of) {
    std::string text;
    for (Index named = 0; const ColumnProfile& column : columns_) {
      if (count_of(column) == 0) continue;
      text += named == 0 ? title : ", ";
      if (named++ == 2 * most_named) return text + "...";
      text += std::format("{} ({})", sheet_.name_of(column.position), count_of(column));
    }
    return text;
  };
  return list(", with categories in ",
              [](const ColumnProfile& each) { return each.values.size(); }) +
         list(", with flags for gaps in ", [](const ColumnProfile& each) { return each.gaps; });
}

}  // namespace snug::data
