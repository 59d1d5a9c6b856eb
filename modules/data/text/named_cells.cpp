module;
#include <algorithm>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>

module snug.text;

import :cells;
import :named_cells;

namespace snug::data {
namespace {

constexpr std::size_t most_names = 512;

}  // namespace

NamedCells::NamedCells(bool discovers, std::function<bool(std::string_view)> is_likely)
    : discovers_(discovers), is_likely_(std::move(is_likely)) {}

const Cell& NamedCells::add(std::string_view name, Keeps keeps) {
  columns_.push_back({standard_spelling(trimmed(name)), likeness(trimmed(name)), keeps});
  return columns_.back().cell;
}

void NamedCells::clear() {
  for (Column& column : columns_) column.cell = {.keeps = column.keeps};
}

Cell* NamedCells::open(std::string_view name) {
  Column* const column = find(name);
  if (!column) return nullptr;
  if (!std::exchange(column->cell.is_named, true)) return &column->cell;
  if (discovers_) return nullptr;  // it does no harm unless it is chosen
  throw InputError(quote(column->name) + " appears twice, in some letter case");
}

bool NamedCells::expects(std::string_view name) const {
  const std::string key = likeness(trimmed(name));
  return is_likely_ ? is_likely_(key) : std::ranges::count(columns_, key, &Column::key) > 0;
}

NamedCells::Column* NamedCells::find(std::string_view name) {
  if (const auto earlier = found_.find(name); earlier != found_.end()) return earlier->second;
  const std::string key = likeness(trimmed(name));
  const auto match = std::ranges::find(columns_, key, &Column::key);
  Column* column = match == columns_.end() ? nullptr : &*match;
  if (!column && discovers_ && !key.empty() && columns_.size() < most_names) {
    add(name, Keeps::Start);
    column = &columns_.back();
    column->cell.keeps = column->keeps;
  }
  if (found_.size() < most_names) found_.emplace(name, column);
  return column;
}

}  // namespace snug::data
