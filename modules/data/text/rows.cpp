module;
#include <algorithm>
#include <chrono>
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

import :record;
import :row_encoder;

namespace snug::data {
namespace {

/// Where a row lies in the file of tokens. That has the complement of each id that is not trained.
struct Entry {
  Index first = 0;
  Index tokens = 0;

  Index positions() const { return std::max<Index>(tokens - 1, 0); }
};

Token id_of(Token stored) { return stored < 0 ? ~stored : stored; }

class Sequences final : public RowDataset {
 public:
  Sequences(File entries, File tokens)
      : entries_(std::move(entries)),
        tokens_(std::move(tokens)),
        rows_(entries_.size() / Bytes{sizeof(Entry)}) {}

  Index size() const override { return rows_; }

  std::optional<Index> length(Index index) const override {
    return std::max<Index>(entry(index).positions(), 1);
  }

  void read(Index index, const TensorView& input, const TensorView& target) const override {
    const Entry row = entry(index);
    const Index positions = row.positions();
    if (positions > std::min(input.elements(), target.elements()))
      throw Error(std::format("row {} of {} has {} positions, but was given room for {}", index,
                              tokens_.name(), positions, input.elements()));
    const std::span inputs(input.as<Token>(), input.elements());
    const std::span targets(target.as<Token>(), target.elements());
    std::ranges::fill(inputs, 0);
    std::ranges::fill(targets, ignored_target);
    read_tokens(row.first, inputs.first(positions));
    read_tokens(row.first + 1, targets.first(positions));
    std::ranges::transform(inputs, inputs.begin(), id_of);
    std::ranges::replace_if(targets, [](Token stored) { return stored < 0; }, ignored_target);
  }

  ChatTokens tokens(Index index) const override {
    const auto [first, count] = entry(index);
    ChatTokens row{std::vector<Token>(count)};
    read_tokens(first, row.ids);
    for (Token& id : row.ids) {
      row.trained.push_back(id >= 0);
      id = id_of(id);
    }
    return row;
  }

 private:
  Entry entry(Index index) const {
    Entry found;
    entries_.read(index * Bytes{sizeof(Entry)}, std::as_writable_bytes(std::span(&found, 1)));
    return found;
  }

  void read_tokens(Index first, std::span<Token> into) const {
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
        encoder_(tokenizer, options, sequence_ + 1),
        entries_(name),
        tokens_(name) {}

  void add(const std::filesystem::path& path) {
    Index last_line = 0;
    bool teaches = false;
    const Index left_out_before = rows_.left_out;
    read_records(path, options_.syntax, options_.encoding, [&](Record& record) {
      const RowForm form = record.form();
      TokenRow row = encoder_.encode(record, form);
      check(record, row);
      last_line = record.line;
      teaches = teaches || row.has_target();
      if (row.is_cut() && !row.has_target())
        ++rows_.left_out;
      else
        keep(std::move(row), form);
      return true;
    });
    has_target_ = has_target_ || teaches;
    if (last_line == 0) throw InputError(path.string() + " has no rows");
    if (!teaches && too_long_ == 0 && rows_.left_out == left_out_before)
      throw InputError(std::format(
          "{} has nothing to learn from: up to its last row, on line {}, no text or completion has "
          "a token that follows another within the sequence of {}",
          path.string(), last_line, sequence_));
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
    if (rows_.is_chat && options_.chat_template->reads_time())
      rows_.chat_time = options_.chat_template->time().time_since_epoch().count();
    rows_.dataset =
        std::make_shared<Sequences>(std::move(entries_).finish(), std::move(tokens_).finish());
    return rows_;
  }

 private:
  void keep(TokenRow row, RowForm form) {
    if (written_ == 0) {
      rows_.form = form;
      rows_.shortest = row.positions();
    }
    rows_.is_chat = rows_.is_chat || row.is_chat;
    rows_.truncated += row.is_cut() ? 1 : 0;
    rows_.shortest = std::min(rows_.shortest, row.positions());
    rows_.longest = std::max(rows_.longest, row.positions());
    const Entry entry{written_, std::ssize(row.ids)};
    entries_.append(std::as_bytes(std::span(&entry, 1)));
    for (Index at = 0; at < entry.tokens; ++at)
      if (!row.trained[at]) row.ids[at] = ~row.ids[at];
    tokens_.append(std::as_bytes(std::span(row.ids)));
    written_ += entry.tokens;
  }

  void check(const Record& record, const TokenRow& row) {
    require_in_vocabulary(row, vocabulary_, tokenizer_);
    // Reported at the end, when the longest row is known.
    const Index needed = row.count - 1;
    if (options_.truncate || needed <= sequence_) return;
    longest_ = std::max(longest_, needed);
    if (too_long_++ == 0)
      first_too_long_ = std::format("{}: the row needs a sequence of {}", record.place(), needed);
  }

  const Tokenizer& tokenizer_;
  const RowOptions& options_;
  Index sequence_;
  Index vocabulary_;
  RowEncoder encoder_;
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
  for (const std::filesystem::path& path : paths) collector.add(path);
  return std::move(collector).finish();
}

}  // namespace snug::data
