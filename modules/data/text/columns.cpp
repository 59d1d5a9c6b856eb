module;
#include <algorithm>
#include <array>
#include <cctype>
#include <cstddef>
#include <deque>
#include <filesystem>
#include <format>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

module snug.text;

import :cells;
import :columns;
import :named_cells;

namespace snug::data {
namespace {

using Pair = std::array<std::string_view, 2>;

constexpr auto usual_targets = std::to_array<std::string_view>(
    {"label", "labels", "target", "class", "category", "sentiment", "intent", "topic"});
constexpr auto usual_texts = std::to_array<std::string_view>(
    {"text", "sentence", "body", "content", "review", "message", "comment", "tweet", "document"});
constexpr auto usual_pairs = std::to_array<Pair>({{"text", optional_text},
                                                  {"sentence1", "sentence2"},
                                                  {"text1", "text2"},
                                                  {"text_a", "text_b"},
                                                  {"premise", "hypothesis"},
                                                  {"question1", "question2"},
                                                  {"question", "sentence"}});
constexpr Pair anchors{"anchor", "query"};

bool is_among(std::string_view key, std::span<const std::string_view> keys) {
  return std::ranges::count(keys, key) > 0;
}

/// "positive" and "negative" are left out, since they are more often labels.
bool is_usual(std::string_view key) {
  return is_among(key, usual_targets) || is_among(key, usual_texts) || is_among(key, anchors) ||
         std::ranges::any_of(usual_pairs, [&](const Pair& pair) { return is_among(key, pair); });
}

bool is_beyond_ascii(unsigned char byte) { return byte >= 0x80; }

bool has_letter(std::string_view text) {
  return std::ranges::any_of(
      text, [](unsigned char byte) { return is_beyond_ascii(byte) || std::isalpha(byte) != 0; });
}

/// Some scripts have no spaces.
bool may_have_several_words(std::string_view text) {
  return text.find(' ') != std::string_view::npos || std::ranges::any_of(text, is_beyond_ascii);
}

}  // namespace

ColumnChoice::ColumnChoice(const std::filesystem::path& path, const TextOptions& options)
    : file_(path.string()), options_(options) {
  constexpr Index most_rows = 200;
  std::vector<std::string> stated = options.text_columns;
  if (options.target) stated.push_back(*options.target);
  NamedCells cells(/*discovers=*/true, [&](std::string_view key) {
    return is_usual(key) || std::ranges::count(stated, key, likeness) > 0;
  });
  Index rows = 0;
  read_rows(path, options.syntax, options.encoding, cells, [&] {
    for (std::size_t i = 0; const NamedCells::Column& found : cells.columns()) {
      if (i == columns_.size()) columns_.push_back({found.name, found.key});
      Column& column = columns_[i++];
      const std::string text = standard_spelling(trimmed(found.cell.text));
      if (!has_letter(text)) continue;
      column.words += std::ssize(text);
      column.prose += may_have_several_words(text) ? std::ssize(text) : 0;
    }
    return ++rows < most_rows;
  });
  if (rows == 0) throw InputError(file_ + " has no rows");
}

std::string ColumnChoice::target() const {
  if (options_.target) return named("data.target", *options_.target).name;
  if (const Column* const label = find(usual_targets[0])) return label->name;
  std::vector<const Column*> others;
  for (const Column& column : columns_)
    if (options_.text_columns.empty()
            ? column.key != usual_texts[0]
            : std::ranges::count(options_.text_columns, column.key, likeness) == 0)
      others.push_back(&column);
  // Beside the texts, a lone column can be nothing else.
  if (others.size() != 1 || columns_.size() == 1)
    std::erase_if(others, [](const Column* one) { return !is_among(one->key, usual_targets); });
  if (others.size() != 1)
    refuse("it is not clear which column has the labels",
           R"(set data.target, or for pairs of texts set model.task to "embed")");
  return others[0]->name;
}

std::vector<std::string> ColumnChoice::texts(const std::optional<std::string>& target) const {
  if (!options_.text_columns.empty()) {
    std::vector<std::string> names = stated_texts(1);
    if (target && std::ranges::count(names, *target) > 0)
      throw InputError(std::format("data.text names {}, which is the target", quote(*target)));
    return names;
  }
  const auto text_named = [&](std::string_view name) {
    const Column* const column = find(name);
    return column && column->name != target ? column : nullptr;
  };
  for (const auto& [first, second] : usual_pairs) {
    if (!text_named(first)) continue;
    if (text_named(second)) return {find(first)->name, find(second)->name};
    if (first == usual_texts[0]) return {find(first)->name};
  }
  return {obvious_text(target)};
}

std::vector<std::string> ColumnChoice::pairs() const {
  if (!options_.text_columns.empty()) return stated_texts(2);
  const Column* const anchor = find(anchors[0]) ? find(anchors[0]) : find(anchors[1]);
  const Column* const positive = find("positive");
  if (!anchor || !positive)
    refuse(R"(an embedding model needs "anchor" and "positive", and perhaps "negative")",
           "set data.text to the two or three that take their place");
  for (const Column& column : columns_) {
    if (column.key == "label" || column.key == "score")
      refuse(std::format("every pair would be learned as a match, whatever its {} says",
                         quote(column.name)),
             "keep the rows that match and set data.text, or to classify pairs set data.target");
    if (column.key.starts_with("negative") && column.key != "negative")
      refuse(
          std::format("a row may have one negative, so {} would be left out", quote(column.name)),
          "set data.text to the two or three to learn from");
  }
  const Column* const negative = find("negative");
  // It may still turn up further on, which must not go unnoticed.
  return {anchor->name, positive->name, negative ? negative->name : "negative"};
}

const ColumnChoice::Column* ColumnChoice::find(std::string_view name) const {
  const auto found = std::ranges::find(columns_, likeness(trimmed(name)), &Column::key);
  return found == columns_.end() ? nullptr : &*found;
}

const ColumnChoice::Column& ColumnChoice::named(std::string_view setting,
                                                const std::string& name) const {
  if (const Column* const column = find(name)) return *column;
  std::vector<std::string> names;
  names.reserve(columns_.size());
  for (const Column& column : columns_) names.push_back(column.name);
  throw InputError(std::format("{}: there is no column {} for {}; {}", file_, quote(name), setting,
                               suggest(name, names)));
}

std::vector<std::string> ColumnChoice::stated_texts(Index least) const {
  const std::vector<std::string>& stated = options_.text_columns;
  if (std::ssize(stated) < least || std::ssize(stated) > least + 1)
    throw InputError(std::format("data.text must name {} or {} columns, but it names {}", least,
                                 least + 1, stated.size()));
  std::vector<std::string> names;
  for (const std::string& name : stated) {
    const bool may_lack = least == 1 && !names.empty() && likeness(trimmed(name)) == optional_text;
    names.push_back(may_lack && !find(name) ? name : named("data.text", name).name);
    if (std::ranges::count(names, names.back()) > 1)
      throw InputError(std::format("data.text names {} twice", quote(name)));
  }
  return names;
}

std::string ColumnChoice::obvious_text(const std::optional<std::string>& target) const {
  // Nothing tells the name of a lone column from a title, or from a first text.
  if (options_.syntax.is_csv && columns_.size() == 1 && !is_usual(columns_[0].key))
    refuse("its first row may not be a header", R"(make that row "text", or set data.text)");
  std::vector<Column> rivals = columns_;
  std::erase_if(rivals, [&](const Column& column) {
    // A name of many words is likely the first text of a file that has no header.
    return column.words == 0 || column.name == target || std::ranges::count(column.name, ' ') > 2 ||
           (!target && (options_.target ? column.key == likeness(*options_.target)
                                        : is_among(column.key, usual_targets)));
  });
  std::ranges::stable_sort(rivals, std::greater(), &Column::prose);
  const auto is_usual_text = [&](std::size_t i) { return is_among(rivals[i].key, usual_texts); };
  const bool is_obvious =
      rivals.size() == 1 || (rivals.size() > 1 && (rivals[0].prose > 3 * rivals[1].prose ||
                                                   (is_usual_text(0) && !is_usual_text(1))));
  if (!is_obvious) refuse("it is not clear which column has the text", "set data.text");
  return rivals[0].name;
}

void ColumnChoice::refuse(std::string_view fault, std::string_view remedy) const {
  constexpr std::size_t most_listed = 20;
  std::string list;
  for (const Column& column : std::span(columns_).first(std::min(columns_.size(), most_listed)))
    list += (list.empty() ? "" : ", ") + quote(column.name);
  throw InputError(std::format("{}: {}; the columns are {}{}; {}", file_, fault,
                               list.empty() ? "unnamed" : list,
                               columns_.size() > most_listed ? " and more" : "", remedy));
}

std::optional<TextJob> job_of(const std::filesystem::path& path, const RowSyntax& syntax,
                              const EncodingName& encoding) {
  NamedCells cells(/*discovers=*/true, is_usual);
  const bool has_row = read_first_row(path, syntax, encoding, cells, [] {});
  const auto has = [&](std::string_view key) {
    return has_row && std::ranges::count(cells.columns(), key, &NamedCells::Column::key) > 0;
  };
  if (std::ranges::any_of(anchors, has) && has("positive")) return TextJob::Embed;
  // Preference data has labels too.
  const bool may_classify =
      std::ranges::none_of(std::array{"completion", "messages", "conversations", "chosen"}, has);
  if (may_classify && has(usual_targets[0])) return TextJob::Classify;
  if (first_form(path, syntax, encoding)) return TextJob::Language;
  if (may_classify && std::ranges::any_of(usual_targets, has)) return TextJob::Classify;
  return std::nullopt;
}

}  // namespace snug::data
