// Finds the separator and the header by where the numbers are in the first rows of a file.
module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

module snug.tables;

import :numbers;
import :sheet;

namespace snug::data {
namespace {

struct RowSummary {
  std::size_t line = 0;
  std::size_t cells = 0;
  std::size_t filled = 0;
  std::size_t numbers = 0;
  std::size_t words = 0;
  bool lacks_values = false;
  bool counts_up = true;  ///< its numbers are 0, 1, 2, ...
  bool well_quoted = true;
};

RowSummary summarize(const CsvRow& row, std::size_t most_cells) {
  RowSummary summary{row.line(), row.cells(), row.filled()};
  summary.well_quoted = row.well_quoted();
  for (std::size_t i = 0; i < std::min(row.filled(), most_cells); ++i) {
    if (is_number(row[i])) {
      summary.counts_up = summary.counts_up && row[i] == std::to_string(summary.numbers);
      ++summary.numbers;
    } else if (!row[i].empty()) {
      ++summary.words;
      summary.lacks_values = summary.lacks_values || is_missing(row[i]);
    }
  }
  return summary;
}

/// Excel's hint, a first line such as "sep=;".
std::optional<char> announced_separator(const File& file) {
  TextReader text = text_of(file);
  const bool quoted = text.take('"');
  const std::string_view start = text.peek();
  if (start.size() < 6 || likeness(start.substr(0, 4)) != "sep=") return std::nullopt;
  const bool ends = quoted ? start[5] == '"' : start[5] == '\r' || start[5] == '\n';
  return ends || start[5] == start[4] ? std::optional(start[4]) : std::nullopt;
}

/// The first rows, as one separator splits them.
struct Survey {
  char separator;
  std::vector<RowSummary> rows;
  std::size_t numbers = 0;  ///< in a typical row that has any
  std::size_t body = 0;     ///< the first row with that many; the last, if none has any

  Survey(const File& file, char candidate, CsvLimits limits) : separator(candidate) {
    constexpr std::size_t most_rows = 100;
    CsvReader reader(text_of(file), separator, limits);
    if (announced_separator(file)) reader.next();
    std::vector<std::size_t> counts;
    while (rows.size() < most_rows && reader.next()) {
      rows.push_back(summarize(reader.row(), limits.cells));
      if (rows.back().numbers > 0) counts.push_back(rows.back().numbers);
    }
    if (counts.empty()) {
      body = std::max<std::size_t>(rows.size(), 1) - 1;
      return;
    }
    std::ranges::sort(counts);
    numbers = counts[counts.size() / 2];
    while (rows[body].numbers < numbers) ++body;
  }

  bool splits() const { return !rows.empty() && rows[body].cells > 1; }
  bool is_even() const {
    return std::all_of(rows.begin() + body, rows.end(),
                       [&](const RowSummary& row) { return row.filled == rows[body].filled; });
  }
};

/// The line, no later than the body, that has all the expected names; of several, the widest.
std::optional<std::size_t> line_with_names(const File& file, const Survey& survey,
                                           const Expectation& expected) {
  if (expected.names.empty() || survey.rows.empty()) return std::nullopt;
  std::optional<std::size_t> line;
  std::size_t widest = 0;
  for (CsvReader reader(text_of(file), survey.separator, expected.limits());
       reader.next() && reader.row().line() <= survey.rows[survey.body].line;) {
    const CsvRow& row = reader.row();
    const std::size_t width = std::min(row.filled(), expected.limits().cells);
    if (width <= widest) continue;
    std::vector<std::string> keys(width);
    for (std::size_t i = 0; i < width; ++i) keys[i] = likeness(row[i]);
    std::ranges::sort(keys);
    if (std::ranges::all_of(expected.names, [&](const std::string& name) {
          return std::ranges::binary_search(keys, likeness(name));
        })) {
      line = row.line();
      widest = width;
    }
  }
  return line;
}

/// The right separator reveals the most numbers, unless only another reveals the expected names.
/// The comma loses a tie, as in "1,5;2,5". Spaces are a last resort, since they also split free
/// text.
Survey best_survey(const File& file, const Expectation& expected) {
  const CsvLimits limits = expected.limits();
  const auto merit = [&](const Survey& survey) {
    return std::pair(line_with_names(file, survey, expected).has_value(), survey.numbers);
  };
  Survey best(file, ',', limits);
  for (const char separator : {'|', ';', '\t'})
    if (Survey other(file, separator, limits); other.splits() && merit(other) >= merit(best))
      best = std::move(other);
  if (merit(best).first || (expected.inputs > 0 && best.numbers >= expected.inputs)) return best;
  Survey spaced(file, ' ', limits);
  return merit(spaced) > merit(best) && (!best.splits() || spaced.is_even()) ? spaced : best;
}

[[noreturn]] void refuse(const File& file, const RowSummary& row, std::string_view fault) {
  throw InputError(std::format("{}: line {}: {}", file.name(), row.line, fault));
}

/// With no names to go by, the header is the row above the body that has the most words.
Layout layout_by_shape(const File& file, const Survey& survey, std::optional<bool> header) {
  const RowSummary& body = survey.rows[survey.body];
  if (survey.body > 0) {
    const RowSummary& above = *std::ranges::max_element(
        survey.rows.begin(), survey.rows.begin() + survey.body, {}, &RowSummary::words);
    const bool wide_enough = above.filled >= survey.numbers;
    if (wide_enough && !header && above.lacks_values)
      refuse(file, above,
             "this row could be the header, or data with missing values; set data.header");
    if (wide_enough && (header || above.numbers == 0)) return {survey.separator, above.line, true};
    if (wide_enough)
      refuse(file, above,
             "some of this row's cells are numbers, but fewer than below, so it could be the "
             "header or faulty data; set data.header");
    if (!header)
      refuse(file, above,
             std::format("the row has {}, but line {} has {}; if it is a title above a table "
                         "with no header, set data.header to false, and if not, data.separator",
                         counted(above.filled, "cell"), body.line, body.filled));
  }
  // As pandas names columns that have no names.
  if (!header && body.counts_up && body.numbers >= (body.words == 0 ? 2U : 3U))
    refuse(file, body,
           "this row counts up from 0, so it could be the header or data; set data.header");
  return {survey.separator, body.line, header.has_value()};
}

/// Whether a file that need not have a target is one column of decimal commas: "1,5" is also an
/// input and its target.
bool is_one_column(const File& file, const Survey& split, std::optional<char> decimal,
                   const Expectation& expected) {
  if (!expected.may_be_one_column || split.numbers == 0 || split.separator != ',' || decimal == '.')
    return false;
  const Survey whole(file, ';', expected.limits());
  const auto body = std::span(whole.rows).subspan(whole.body);
  const auto is_number = [](const RowSummary& row) { return row.cells == 1 && row.numbers == 1; };
  const auto cut =
      std::ranges::find(split.rows.begin() + whole.body, split.rows.end(), 2U, &RowSummary::cells);
  if (cut == split.rows.end() || !std::ranges::all_of(body, is_number)) return false;
  if (whole.body > 0) return split.rows[whole.body - 1].filled == 1;
  if (!decimal)
    refuse(file, *cut, "this could be one number with a decimal comma, or two; set data.decimal");
  return true;
}

void check_is_text(const File& file) {
  TextReader text = text_of(file);
  for (const std::string_view magic : {"PK\x03\x04", "\xD0\xCF\x11\xE0"})
    if (text.peek().starts_with(magic))
      throw InputError(file.name() + " is a workbook or an archive; save the table as CSV");
}

}  // namespace

Expectation expect(const TableOptions& options, std::size_t inputs, const TableSchema* known) {
  if (known && !known->columns.empty()) inputs = known->columns.size();
  Expectation expected{inputs, inputs + options.targets.size() + options.ignore.size()};
  if (known) expected.names = known->inputs;
  if (expected.names.empty())
    for (const ColumnRef& target : options.targets)
      if (const auto* name = std::get_if<std::string>(&target)) expected.names.push_back(*name);
  return expected;
}

Layout find_layout(const File& file, const TableOptions& options, const Expectation& expected) {
  check_is_text(file);
  const std::optional<char> stated =
      options.separator ? options.separator : announced_separator(file);
  Survey survey = stated ? Survey(file, *stated, expected.limits()) : best_survey(file, expected);
  if (!stated && is_one_column(file, survey, options.decimal, expected))
    survey = Survey(file, ';', expected.limits());
  if (options.header != false)
    if (const auto line = line_with_names(file, survey, expected))
      return {survey.separator, *line, true};
  if (survey.numbers > 0 && options.header != false)
    return layout_by_shape(file, survey, options.header);
  const auto first = std::ranges::find_if(survey.rows, [&](const RowSummary& row) {
    return row.filled > 1 || row.numbers > 0 || !survey.splits();  // not a title
  });
  if (options.header && first != survey.rows.end())
    return {survey.separator, first->line, *options.header};
  const auto open = std::ranges::find(survey.rows, false, &RowSummary::well_quoted);
  if (open != survey.rows.end() && open->cells > 1)
    refuse(file, *open, "a quote is not closed at the end of its cell");
  throw InputError(file.name() + " has no rows of numbers" +
                   (survey.rows.size() > 1
                        ? ", and no header with the names that are expected; check "
                          "data.target, data.header, data.separator and the quotes"
                        : ""));
}

}  // namespace snug::data
