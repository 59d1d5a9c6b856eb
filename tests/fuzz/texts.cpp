// Tables, sequences and tokenizers.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "targets.hpp"

import snug.tables;
import snug.text;

namespace snug::fuzz {
namespace {

template <class T>
std::vector<T> read_field(const std::vector<std::byte>& bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

void check_field(const std::vector<std::byte>& bytes, const data::Field& field) {
  if (field.ids == 0) {
    for (const float value : read_field<float>(bytes))
      require(std::isfinite(value), "a number is finite");
    return;
  }
  for (const std::int32_t id : read_field<std::int32_t>(bytes))
    require(id == ignored_target || (id >= 0 && id < field.ids), "the model has every id");
}

void check_samples(const data::Dataset& dataset, const data::SampleFormat& format) {
  std::vector<std::byte> input(format.input.shape.elements() * size_of(format.input.dtype()));
  std::vector<std::byte> target(format.target.shape.elements() * size_of(format.target.dtype()));
  require(dataset.size() > 0, "a data set has a sample");
  for (Index row = 0; row < std::min<Index>(dataset.size(), 50); ++row) {
    dataset.read(row, {input.data(), format.input.shape, format.input.dtype()},
                 {target.data(), format.target.shape, format.target.dtype()});
    check_field(input, format.input);
    check_field(target, format.target);
  }
}

/// Each letter sets one thing.
data::TableOptions table_options(std::string_view letters) {
  data::TableOptions options{.targets = {Index{-1}}};
  for (const char letter : letters) {
    if (letter == 'y') options.targets = {"y"};
    if (letter == 'z') options.targets.emplace_back("z");
    if (letter == 'i') options.ignore.emplace_back("id");
    if (letter == '0') options.ignore.emplace_back(Index{0});
    if (letter == 'h' || letter == 'H') options.header = letter == 'h';
    if (letter == '.' || letter == ',') options.decimal = letter;
    if (letter == ';' || letter == ' ') options.separator = letter;
    if (letter == 'b') options.binary_labels = true;
    if (letter == 'r') options.relative = true;
  }
  return options;
}

}  // namespace

/// A table, letters for its options and its model, and a second table for the same model.
void csv(std::string_view input) {
  const auto [text, letters, second] = parts_of<3>(input);
  const data::TableOptions options = table_options(letters);
  data::SampleFormat format{{{letters.starts_with('1') ? 1 : 2}}, {{std::ssize(options.targets)}}};
  if (letters.ends_with('c')) format.target = {{}, 3};

  const data::Table table = data::open_table(file_of("first.csv", text), options, format);
  check_samples(*table.dataset, format);
  if (second.empty()) return;
  const std::filesystem::path file = file_of("second.csv", second);
  check_samples(*data::open_table_inputs(file, options, format.input, &table.schema), format);
  check_samples(*data::open_table(file, options, format, &table.schema).dataset, format);
}

/// Rows, and letters: "t" truncates, "c" reads CSV, and "e" ends each row with a token.
void jsonl(std::string_view input) {
  const auto [rows, letters] = parts_of<2>(input);
  const data::SampleFormat format{{{16}, 240}, {{16}, 240}};
  const auto end = letters.ends_with('e') ? std::optional<data::Token>('.') : std::nullopt;
  check_samples(*data::open_rows(std::array{file_of("rows.jsonl", rows)}, format,
                                 {.truncate = letters.starts_with('t'),
                                  .end = end,
                                  .syntax = {letters.find('c') != std::string_view::npos}})
                     .dataset,
                format);
}

/// A tokenizer.json, and a text.
void tokenizer(std::string_view input) {
  const auto [rules, text] = parts_of<2>(input);
  const data::Tokenizer loaded(file_of("tokenizer.json", rules));
  const std::vector<data::Token> whole = loaded.encode(text);
  for (const data::Token token : whole)
    require(token >= 0 && token < loaded.size(), "every id is below the size");
  loaded.decode(whole);

  const auto in_parts = [&loaded](std::string_view all, std::size_t size) {
    std::vector<data::Token> ids;
    data::Tokenizer::Encoder encoder(loaded, "it", [&](data::Token id) { ids.push_back(id); });
    for (std::size_t at = 0; at < all.size(); at += size) encoder.write(all.substr(at, size));
    encoder.finish();
    return ids;
  };
  require(in_parts(text, 3) == in_parts(text, text.size()),
          "the ids do not depend on where a text is cut");
}

}  // namespace snug::fuzz
