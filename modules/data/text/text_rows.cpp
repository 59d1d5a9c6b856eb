module;
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.text;

import :cells;
import :columns;
import :named_cells;
import :text_rows;

namespace snug::data {
namespace {

void read_all(const std::filesystem::path& path, const std::function<void()>& take,
              const std::function<void(const OnRow&)>& reader) {
  bool has_rows = false;
  reader([&] {
    take();
    return has_rows = true;
  });
  if (!has_rows) throw InputError(path.string() + " has no rows");
}

}  // namespace

bool has_lines(const std::filesystem::path& path, const TextOptions& options) {
  const std::string ending =
      likeness((path.extension() == ".gz" ? path.stem() : path).extension().string());
  if (options.syntax.is_csv || ending == ".json" || ending == ".jsonl" || ending == ".ndjson")
    return false;
  NamedCells none;
  return !read_first_row(path, options.syntax, options.encoding, none, [] {});
}

TextRows::TextRows(const TextOptions& options, std::vector<std::string> text_columns,
                   const std::optional<std::string>& target)
    : options_(options), names_(std::move(text_columns)) {
  for (const std::string& name : names_) texts_.push_back(&cells_.add(name, Keeps::Text));
  if (target) label_ = &cells_.add(*target, Keeps::Start);
}

void TextRows::read(const std::filesystem::path& path, const std::function<void()>& take) {
  read_all(path, take, [&](const OnRow& on_row) {
    read_rows(path, options_.syntax, options_.encoding, cells_, on_row);
  });
}

void TextRows::read_inputs(const std::filesystem::path& path, const std::function<void()>& take) {
  cells_.takes_blank_lines = true;
  if (!has_lines(path, options_)) {
    read(path, take);
    return;
  }
  if (names_.size() > 1 && likeness(names_[1]) != optional_text)
    throw InputError(std::format(
        "{} has one text on each line, but the model takes {} and {}; give it rows that have both",
        path.string(), quote(names_[0]), quote(names_[1])));
  cells_.number = 0;
  read_all(path, take, [&](const OnRow& on_row) {
    read_lines(open_plain_text(path, options_.encoding, LineEnds::AsWritten), names_[0], cells_,
               on_row);
  });
}

LongText TextRows::text(std::size_t column) const {
  if (column >= texts_.size()) return {};
  const Cell& cell = *texts_[column];
  const std::string& name = names_[column];
  // A row of JSON may leave out its second text, but a whole file without it is a mistake.
  const bool may_lack =
      column > 1 || (column == 1 && (!options_.syntax.is_csv || likeness(name) == optional_text));
  if (!cell.is_named && !may_lack) throw InputError(std::format("the row has no {}", quote(name)));
  if (cell.kind == JsonKind::Array || cell.kind == JsonKind::Object)
    throw InputError(std::format("{} must be a string, not {}", quote(name), name_of(cell.kind)));
  return cell.whole();
}

}  // namespace snug::data
