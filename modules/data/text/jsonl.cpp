module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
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

import :jsonl_rows;
import :row_encoder;

namespace snug::data {
namespace {

/// Where a row lies in the file of tokens.
struct Entry {
  Index first = 0;
  Index positions = 0;  ///< one less than its tokens
  Index ignored = 0;    ///< leading targets, which are part of the prompt
};

class Sequences final : public Dataset {
 public:
  Sequences(File entries, File tokens)
      : entries_(std::move(entries)),
        tokens_(std::move(tokens)),
        rows_(entries_.size() / Bytes{sizeof(Entry)}) {}

  Index size() const override { return rows_; }

  std::optional<Index> length(Index index) const override {
    return std::max<Index>(entry(index).positions, 1);
  }

  void read(Index index, const TensorView& input, const TensorView& target) const override {
    const auto [first, positions, ignored] = entry(index);
    if (positions > std::min(input.elements(), target.elements()))
      throw Error(std::format("row {} of {} has {} positions, but was given room for {}", index,
                              tokens_.name(), positions, input.elements()));
    const std::span inputs(input.as<std::int32_t>(), input.elements());
    const std::span targets(target.as<std::int32_t>(), target.elements());
    std::ranges::fill(inputs, 0);
    std::ranges::fill(targets, ignored_target);
    read_tokens(first, inputs.first(positions));
    read_tokens(first + 1 + ignored, targets.first(positions).subspan(ignored));
  }

 private:
  Entry entry(Index index) const {
    Entry found;
    entries_.read(index * Bytes{sizeof(Entry)}, std::as_writable_bytes(std::span(&found, 1)));
    return found;
  }

  void read_tokens(Index first, std::span<std::int32_t> into) const {
    tokens_.read(first * size_of(DType::I32), std::as_writable_bytes(into));
  }

  File entries_;
  File tokens_;
  Index rows_;
};

class Collector {
 public:
  Collector(const std::string& name, const Field& input, const RowOptions& options,
            const Tokenizer& tokenizer)
      : tokenizer_(tokenizer),
        options_(options),
        sequence_(input.shape.elements()),
        vocabulary_(input.ids),
        entries_(name),
        tokens_(name) {}

  void add(const File& file) {
    std::size_t last_line = 0;
    bool teaches = false;
    const Index left_out_before = rows_.left_out;
    for_each_row(file, tokenizer_, options_.end, sequence_ + 1, [&](const TokenRow& row) {
      check(file, row);
      const Index positions = row.positions();
      const Entry entry{written_, positions, row.ignored()};
      const bool is_cut = row.count > std::ssize(row.tokens);
      last_line = row.line;
      if (is_cut && entry.ignored == positions) {
        ++rows_.left_out;
        return;
      }
      rows_.truncated += is_cut ? 1 : 0;
      rows_.longest = std::max(rows_.longest, positions);
      rows_.shortest = written_ == 0 ? positions : std::min(rows_.shortest, positions);
      entries_.append(std::as_bytes(std::span(&entry, 1)));
      tokens_.append(std::as_bytes(std::span(row.tokens)));
      written_ += std::ssize(row.tokens);
      teaches = teaches || entry.ignored < positions;
    });
    has_target_ = has_target_ || teaches;
    if (last_line == 0) throw InputError(file.name() + " has no rows");
    if (!teaches && too_long_ == 0 && rows_.left_out == left_out_before)
      throw InputError(std::format(
          "{} has nothing to learn from: up to its last row, on line {}, no text or completion has "
          "a token that follows another within the sequence of {}",
          file.name(), last_line, sequence_));
  }

  Rows finish() && {
    if (options_.positions && longest_ > *options_.positions)
      throw InputError(std::format(
          "{}, and the longest row {}, but the model has only {} positions; set data.truncate to "
          "cut the rows that are too long ({} in all)",
          first_too_long_, longest_, *options_.positions, too_long_));
    if (too_long_ > 0)
      throw InputError(std::format(
          "{}, but data.sequence is {}; set it to {}, which holds the longest row, or set "
          "data.truncate to cut the rows that are too long ({} in all)",
          first_too_long_, sequence_, longest_, too_long_));
    if (!has_target_)
      throw InputError(
          std::format("the rows have nothing to learn from: no target is within the sequence of "
                      "{}; raise data.sequence",
                      sequence_));
    rows_.dataset =
        std::make_shared<Sequences>(std::move(entries_).finish(), std::move(tokens_).finish());
    return rows_;
  }

 private:
  void check(const File& file, const TokenRow& row) {
    for (const std::int32_t token : row.tokens)
      if (token >= vocabulary_)
        throw InputError(std::format(
            "{}: line {}: the row has the token {}, but the model's vocab_size is {}; {} needs {}",
            file.name(), row.line, token, vocabulary_,
            tokenizer_.is_bytes() ? "text as bytes" : "the tokenizer", tokenizer_.size()));
    // Reported at the end, when the longest row is known.
    const Index needed = row.count - 1;
    if (options_.truncate || needed <= sequence_) return;
    longest_ = std::max(longest_, needed);
    if (too_long_++ == 0)
      first_too_long_ =
          std::format("{}: line {}: the row needs a sequence of {}", file.name(), row.line, needed);
  }

  const Tokenizer& tokenizer_;
  const RowOptions& options_;
  Index sequence_;
  Index vocabulary_;
  Spool entries_;
  Spool tokens_;
  Rows rows_;
  bool has_target_ = false;
  Index written_ = 0;
  Index too_long_ = 0;
  Index longest_ = 0;
  std::string first_too_long_;
};

}  // namespace

Rows open_rows(std::span<const std::filesystem::path> paths, const SampleFormat& format,
               const RowOptions& options, const Tokenizer& tokenizer) {
  if (paths.empty()) throw InputError("data.path names no file");
  if (format.input.ids == 0)
    throw InputError(paths.front().string() + " is read as tokens, but the model takes numbers");
  if (const auto end = options.end; end && (*end < 0 || *end >= format.input.ids))
    throw InputError(std::format("the end-of-text token is {}, but the model's vocab_size is {}",
                                 *end, format.input.ids));
  Collector collector(paths.front(), format.input, options, tokenizer);
  for (const std::filesystem::path& path : paths)
    collector.add(open_encoded(path, options.encoding));
  return std::move(collector).finish();
}

}  // namespace snug::data
