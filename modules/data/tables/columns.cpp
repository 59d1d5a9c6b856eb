module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

module snug.tables;

import :columns;
import :sheet;

namespace snug::data {
namespace {

using Positions = std::vector<std::size_t>;

std::optional<std::size_t> position_of(Index number, std::size_t width) {
  const Index position = number < 0 ? number + static_cast<Index>(width) : number;
  if (position < 0 || std::cmp_greater_equal(position, width)) return std::nullopt;
  return position;
}

class Finder {
 public:
  explicit Finder(const Sheet& sheet) : sheet_(sheet) {
    for (const std::string& name : sheet.header()) keys_.emplace_back(likeness(name), keys_.size());
    std::ranges::sort(keys_);
  }

  /// Letter case counts only where it tells two columns apart.
  std::optional<std::size_t> find(const std::string& name) const {
    const std::size_t begin = name.find_first_not_of(" \t");
    if (begin == std::string::npos) return std::nullopt;
    const std::string wanted =
        standard_spelling(name.substr(begin, name.find_last_not_of(" \t") + 1 - begin));
    const auto alike = std::ranges::equal_range(keys_, likeness(wanted), {}, &Key::first);
    if (alike.empty()) return std::nullopt;
    if (alike.size() == 1) return alike.front().second;
    const auto exact = [&](const Key& key) { return sheet_.header()[key.second] == wanted; };
    if (std::ranges::count_if(alike, exact) != 1)
      sheet_.refuse(std::format("columns {} and {} (from 0) are both named {}", alike[0].second,
                                alike[1].second, quote(wanted)));
    return std::ranges::find_if(alike, exact)->second;
  }

  /// `source` says who asks for the column.
  std::size_t require(const ColumnRef& column, std::string_view source) const {
    if (const Index* number = std::get_if<Index>(&column)) {
      if (const auto position = position_of(*number, sheet_.width())) return *position;
      sheet_.refuse(std::format("{} has column {}, but the file's columns are 0 to {}", source,
                                *number, sheet_.width() - 1));
    }
    const auto& name = std::get<std::string>(column);
    if (const auto position = find(name)) return *position;
    sheet_.refuse(std::format(
        "{} has the column {}, but the file has {}", source, quote(name),
        keys_.empty() ? "no header; see data.header" : "none; " + suggest(name, sheet_.header())));
  }

  template <class Refs>
  Positions require_all(const Refs& columns, std::string_view source) const {
    Positions positions;
    for (const auto& column : columns) positions.push_back(require(column, source));
    return positions;
  }

 private:
  using Key = std::pair<std::string, std::size_t>;

  const Sheet& sheet_;
  std::vector<Key> keys_;
};

bool matches_by_name(const Sheet& sheet, const TableSchema* known) {
  return known != nullptr && !known->inputs.empty() && !sheet.header().empty();
}

/// Takes as inputs all columns but those in `others` and those with no name.
Columns all_but(const Sheet& sheet, Positions others) {
  std::ranges::sort(others);
  const std::vector<std::string>& header = sheet.header();
  Columns columns;
  for (std::size_t i = 0; i < sheet.width(); ++i) {
    if (std::ranges::binary_search(others, i)) continue;
    // The row numbers that pandas and R write, and pandas' name for them once read back.
    if (!header.empty() && ((i == 0 && header[i].empty()) || header[i] == "Unnamed: 0")) continue;
    (!header.empty() && header[i].empty() ? columns.spacers : columns.inputs).push_back(i);
  }
  return columns;
}

void check_distinct(const Sheet& sheet, const Columns& columns) {
  Positions used = columns.inputs;
  used.insert(used.end(), columns.targets.begin(), columns.targets.end());
  std::ranges::sort(used);
  if (const auto twice = std::ranges::adjacent_find(used); twice != used.end())
    sheet.refuse(
        std::format("column {} (from 0) would be read twice, as an input or a target", *twice));
}

/// The config must not ask for other columns than the weights learned from.
void check_agrees(const Sheet& sheet, const Finder& finder, const TableOptions& options,
                  const Columns& columns) {
  const auto is_among = [&](const ColumnRef& column, const Positions& positions) {
    const auto* name = std::get_if<std::string>(&column);
    return name != nullptr && std::ranges::count(positions, finder.find(*name)) > 0;
  };
  for (const ColumnRef& target : options.targets)
    if (const auto* name = std::get_if<std::string>(&target);
        name && !is_among(target, columns.targets))
      sheet.refuse(std::format("data.target has {}, but the model learned to predict {}",
                               quote(*name), quote(sheet.header()[columns.targets.front()])));
  for (const ColumnRef& ignored : options.ignore)
    if (is_among(ignored, columns.inputs) || is_among(ignored, columns.targets))
      sheet.refuse(std::format("data.ignore has {}, but the model learned from that column",
                               quote(std::get<std::string>(ignored))));
}

/// Where the columns numbered `present` lie in a file that lacks the columns numbered `absent`.
std::optional<Positions> shifted(const std::vector<Index>& present,
                                 const std::vector<Index>& absent, std::size_t width) {
  const std::size_t full_width = width + absent.size();
  Positions positions;
  for (const Index number : present) {
    const auto position = position_of(number, full_width);
    if (!position) return std::nullopt;
    positions.push_back(*position - std::ranges::count_if(absent, [&](Index other) {
      return position_of(other, full_width).value_or(full_width) < *position;
    }));
  }
  return positions;
}

}  // namespace

void check_inputs(const Sheet& sheet, std::size_t found, std::size_t wanted,
                  std::string_view kind) {
  if (found != wanted)
    sheet.refuse(std::format("the table has {}{}, but the model takes {}; {}",
                             counted(found, kind.empty() ? "input column" : "input"), kind, wanted,
                             found > wanted
                                 ? "list those to leave out in data.ignore, or change model.input"
                                 : "check model.input, data.ignore and data.separator"));
}

Columns training_columns(const Sheet& sheet, const TableOptions& options,
                         const TableSchema* known) {
  const Finder finder(sheet);
  Columns columns;
  if (matches_by_name(sheet, known)) {
    columns.inputs = finder.require_all(known->inputs, "the training data");
    const bool same_names = std::ranges::all_of(
        known->targets, [&](const std::string& name) { return finder.find(name).has_value(); });
    // A number would point elsewhere in a file whose columns have moved.
    const bool renamed = !same_names && !options.targets.empty() &&
                         std::holds_alternative<std::string>(options.targets.front());
    columns.targets = renamed ? finder.require_all(options.targets, "data.target")
                              : finder.require_all(known->targets, "the training data");
    check_agrees(sheet, finder, options, columns);
  } else {
    const Positions chosen = finder.require_all(options.targets, "data.target");
    Positions others = finder.require_all(options.ignore, "data.ignore");
    others.insert(others.end(), chosen.begin(), chosen.end());
    columns = all_but(sheet, others);
    columns.targets = chosen;
    // Later files are matched by these names, so each must lead to one column.
    if (!sheet.header().empty())
      for (const std::size_t column : columns.inputs) finder.find(sheet.header()[column]);
  }
  check_distinct(sheet, columns);
  return columns;
}

Columns prediction_columns(const Sheet& sheet, const TableOptions& options, std::size_t inputs,
                           const TableSchema* known) {
  const Finder finder(sheet);
  if (matches_by_name(sheet, known)) {
    const Columns columns{.inputs = finder.require_all(known->inputs, "the training data")};
    check_inputs(sheet, columns.inputs.size(), inputs);
    check_distinct(sheet, columns);
    return columns;
  }

  const auto has_names = [](const std::vector<ColumnRef>& refs) {
    return std::ranges::any_of(
        refs, [](const ColumnRef& ref) { return std::holds_alternative<std::string>(ref); });
  };
  if (sheet.header().empty() && sheet.width() > inputs &&
      (has_names(options.targets) || has_names(options.ignore) ||
       (known != nullptr && known->has_unnamed)))
    sheet.refuse(std::format(
        "it has {} and no header, so nothing tells which are the model's {}; add a header, or "
        "leave out the others",
        counted(sheet.width(), "column"), counted(inputs, "input")));

  // Columns given by name show whether they are present. For the others only the count can tell.
  Positions named;
  const auto numbers_in = [&](const std::vector<ColumnRef>& refs) {
    std::vector<Index> numbers;
    for (const ColumnRef& ref : refs) {
      if (const Index* number = std::get_if<Index>(&ref))
        numbers.push_back(*number);
      else if (const auto position = finder.find(std::get<std::string>(ref)))
        named.push_back(*position);
    }
    return numbers;
  };
  const std::vector<Index> targets = numbers_in(options.targets);
  const std::vector<Index> ignored = numbers_in(options.ignore);
  std::vector<Index> both = targets;
  both.insert(both.end(), ignored.begin(), ignored.end());

  std::optional<Columns> found;
  for (std::optional<Positions> others :
       {shifted(both, {}, sheet.width()), shifted(targets, ignored, sheet.width()),
        shifted(ignored, targets, sheet.width()), std::optional(Positions())}) {
    if (!others) continue;
    others->insert(others->end(), named.begin(), named.end());
    Columns columns = all_but(sheet, *others);
    if (columns.inputs.size() != inputs) continue;
    if (found && found->inputs != columns.inputs)
      sheet.refuse(
          "the columns that are not inputs could be those of data.target or of data.ignore; "
          "give the file both or neither");
    found = std::move(columns);
  }
  if (!found) check_inputs(sheet, all_but(sheet, named).inputs.size(), inputs);
  return *found;
}

Index for_each_row(Sheet& sheet, const Columns& columns, const std::function<void()>& visit) {
  const std::size_t last = sheet.width() - 1;
  const bool last_is_used =
      std::ranges::count(columns.inputs, last) + std::ranges::count(columns.targets, last) > 0;
  const auto is_absent = [&](std::size_t column) { return is_missing(sheet.row()[column]); };
  Index rows = 0;
  Index left_out = 0;
  do {
    sheet.check_row(last_is_used);
    for (const std::size_t column : columns.spacers)
      if (!sheet.row()[column].empty())
        sheet.refuse(sheet.place(column),
                     "the column has a value but no name; name it, or list it in data.ignore");
    ++rows;
    if (std::ranges::any_of(columns.targets, is_absent))
      ++left_out;
    else
      visit();
  } while (sheet.next());
  if (left_out == rows) sheet.refuse("the target is missing in every row");
  return left_out;
}

}  // namespace snug::data
