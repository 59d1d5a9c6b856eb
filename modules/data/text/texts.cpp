module;
#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.text;

import :cells;
import :columns;
import :labels;
import :text_encoder;
import :text_rows;
import :token_store;

namespace snug::data {
namespace {

using Paths = std::span<const std::filesystem::path>;

/// If there are classes, each row of the store ends with the code of its label.
class TextDataset final : public Dataset {
 public:
  TextDataset(TokenStore store, const Classes& classes)
      : store_(std::move(store)),
        by_code_(classes.by_code),
        codes_(classes.labels.empty() ? 0 : 1) {}

  Index size() const override { return store_.rows(); }

  std::optional<Index> length(Index index) const override {
    return store_.entry(index).tokens - codes_;
  }

  void read(Index index, const TensorView& input, const TensorView& target) const override {
    const auto [first, stored] = store_.entry(index);
    const Index count = stored - codes_;
    store_.require_room(index, count, input.elements());
    const std::span ids(input.as<Token>(), input.elements());
    store_.read(first, ids.first(count));
    std::ranges::fill(ids.subspan(count), 0);
    if (codes_ == 0) return;
    Token code = 0;
    store_.read(first + count, std::span(&code, 1));
    *target.as<Token>() = by_code_.empty() || code == ignored_target ? code : by_code_[code];
  }

 private:
  TokenStore store_;
  std::vector<Token> by_code_;
  Index codes_;
};

class SampleCollector {
 public:
  SampleCollector(const std::string& name, const TextOptions& options, const Tokenizer& tokenizer)
      : options_(options), encoder_(tokenizer, options), store_(name) {}

  void add(const Cells& row, const LongText& first, const LongText& second = {},
           std::optional<Token> code = {}) {
    TextTokens sample = encoder_.encode(first, second);
    const Index length = std::ssize(sample.ids);
    const bool is_cut = sample.count > options_.sequence;
    if (is_cut && !options_.truncate) too_long_.add(row.place(), sample.count);
    texts_.shortest = store_.rows() == 0 ? length : std::min(texts_.shortest, length);
    texts_.longest = std::max(texts_.longest, length);
    texts_.truncated += is_cut ? 1 : 0;
    texts_.tokens += length;
    texts_.empty += sample.is_empty ? 1 : 0;
    if (code) sample.ids.push_back(*code);
    store_.append(sample.ids);
  }

  Texts finish(std::vector<std::string> text_columns, const Classes& classes = {}) && {
    too_long_.require_none(options_.sequence, options_.positions);
    texts_.dataset = std::make_shared<TextDataset>(std::move(store_).finish(), classes);
    texts_.text_columns = std::move(text_columns);
    texts_.labels = classes.labels;
    return std::move(texts_);
  }

 private:
  const TextOptions& options_;
  TextEncoder encoder_;
  TokenStore::Writer store_;
  LongRows too_long_;
  Texts texts_;
};

const std::filesystem::path& first_of(Paths paths) {
  if (paths.empty()) throw InputError("data.path names no file");
  return paths.front();
}

std::string name_of(Paths paths) {
  return paths.front().string() + (paths.size() > 1 ? " and the files after it" : "");
}

struct Labelled {
  std::vector<std::string> text_columns;
  std::string target;
  Classes classes;
};

bool is_blank(const LongText& text) { return text.start == nullptr && trimmed(text.rest).empty(); }

bool names_total(const TextRows& row) {
  return says_total(trimmed(row.label().text)) ||
         (row.text(0).start == nullptr && says_total(trimmed(row.text(0).rest)));
}

/// `take` gets each row with the code of its label.
Labelled read_labelled(Paths paths, const TextOptions& options,
                       const std::function<void(const TextRows&, Token)>& take) {
  const ColumnChoice choice(first_of(paths), options);
  const std::string target = choice.target();
  std::vector<std::string> names = choice.texts(target);
  // A second text may first turn up after the rows that the choice was made from.
  bool lacks_pair = options.text_columns.empty() && names.size() == 1 &&
                    likeness(names[0]) == "text" && likeness(target) != optional_text;
  if (lacks_pair) names.emplace_back(optional_text);
  TextRows rows(options, names, target);
  LabelCodes codes(target, options.known_labels);
  auto seen = static_cast<Token>(options.known_labels.size());
  for (const std::filesystem::path& path : paths) {
    std::optional<std::string> totals;  // the place of the latest row, if it looks like one
    rows.read(path, [&] {
      const Token code = codes.read(rows.label(), rows.cells());
      totals =
          code >= seen && names_total(rows) ? std::optional(rows.cells().place()) : std::nullopt;
      seen = std::max(seen, code + 1);
      lacks_pair = lacks_pair && is_blank(rows.text(1));
      take(rows, code);
    });
    if (totals && options.syntax.is_csv)
      throw InputError(
          *totals +
          ": this looks like a row of totals; remove it, or move it up if it is a sample");
  }
  if (lacks_pair) names.pop_back();
  return {names, target, codes.finish(name_of(paths))};
}

}  // namespace

Texts open_labelled_texts(Paths paths, const TextOptions& options, const Tokenizer& tokenizer) {
  SampleCollector samples(first_of(paths), options, tokenizer);
  const Labelled found = read_labelled(paths, options, [&](const TextRows& row, Token code) {
    samples.add(row.cells(), row.text(0), row.text(1), code);
  });
  Texts texts = std::move(samples).finish(found.text_columns, found.classes);
  texts.target = found.target;
  if (texts.empty == texts.dataset->size())
    throw InputError(
        std::format("{}: {} is empty in every row; set data.text to the column that has the text",
                    name_of(paths), quote(texts.text_columns[0])));
  return texts;
}

TextSurvey survey_labelled_texts(Paths paths, const TextOptions& options) {
  Labelled found = read_labelled(paths, options, [](const TextRows& /*row*/, Token /*code*/) {});
  return {std::move(found.text_columns), std::move(found.target), std::move(found.classes.labels)};
}

Texts open_text_pairs(Paths paths, const TextOptions& options, const Tokenizer& tokenizer) {
  TextRows rows(options, ColumnChoice(first_of(paths), options).pairs());
  std::vector<std::string> names = rows.text_columns();
  SampleCollector samples(paths.front(), options, tokenizer);
  std::size_t per_row = options.text_columns.size();
  const auto add = [&] {
    const bool has_negative = !is_blank(rows.text(2));
    if (per_row == 0) per_row = has_negative ? 3 : 2;
    if (has_negative && per_row == 2)
      throw InputError(std::format(
          "the row has a {}, but the first row has none; give one in all rows or in none",
          quote(names[2])));
    for (std::size_t column = 0; column < per_row; ++column) {
      if (is_blank(rows.text(column)))
        throw InputError(
            std::format("the row's {} is empty or absent; fill it in, or remove the row",
                        quote(names[column])));
      samples.add(rows.cells(), rows.text(column));
    }
  };
  for (const std::filesystem::path& path : paths) rows.read(path, add);
  names.resize(per_row);
  Texts texts = std::move(samples).finish(std::move(names));
  texts.per_row = static_cast<Index>(per_row);
  return texts;
}

Texts open_texts(Paths paths, const TextOptions& options, const Tokenizer& tokenizer) {
  SampleCollector samples(first_of(paths), options, tokenizer);
  const auto with_rows =
      std::ranges::find_if(paths, [&](const auto& path) { return !has_lines(path, options); });
  std::vector<std::string> names = options.text_columns;
  if (with_rows != paths.end()) names = ColumnChoice(*with_rows, options).texts(std::nullopt);
  if (names.empty()) names = {"text"};
  TextRows rows(options, names);
  for (const std::filesystem::path& path : paths)
    rows.read_inputs(path, [&] { samples.add(rows.cells(), rows.text(0), rows.text(1)); });
  return std::move(samples).finish(std::move(names));
}

}  // namespace snug::data
