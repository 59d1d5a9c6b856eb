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

import :cells;
import :record;
import :row_encoder;
import :token_store;

namespace snug::data {
namespace {

Index positions_of(const TokenStore::Entry& row) { return std::max<Index>(row.tokens - 1, 0); }

/// The store has the complement of each id that is not trained.
Token id_of(Token stored) { return stored < 0 ? ~stored : stored; }

class Sequences final : public RowDataset {
 public:
  explicit Sequences(TokenStore store) : store_(std::move(store)) {}

  Index size() const override { return store_.rows(); }

  std::optional<Index> length(Index index) const override {
    return std::max<Index>(positions_of(store_.entry(index)), 1);
  }

  void read(Index index, const TensorView& input, const TensorView& target) const override {
    const TokenStore::Entry row = store_.entry(index);
    const Index positions = positions_of(row);
    store_.require_room(index, positions, std::min(input.elements(), target.elements()));
    const std::span inputs(input.as<Token>(), input.elements());
    const std::span targets(target.as<Token>(), target.elements());
    std::ranges::fill(inputs, 0);
    std::ranges::fill(targets, ignored_target);
    store_.read(row.first, inputs.first(positions));
    store_.read(row.first + 1, targets.first(positions));
    std::ranges::transform(inputs, inputs.begin(), id_of);
    std::ranges::replace_if(targets, [](Token stored) { return stored < 0; }, ignored_target);
  }

  ChatTokens tokens(Index index) const override {
    const auto [first, count] = store_.entry(index);
    ChatTokens row{std::vector<Token>(count)};
    store_.read(first, row.ids);
    for (Token& id : row.ids) {
      row.trained.push_back(id >= 0);
      id = id_of(id);
    }
    return row;
  }

 private:
  TokenStore store_;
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
        store_(name) {}

  void add(const std::filesystem::path& path) {
    Index last_line = 0;
    bool teaches = false;
    const Index left_out_before = rows_.left_out;
    Record record;
    read_rows(path, options_.syntax, options_.encoding, record, [&] {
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
    if (!teaches && too_long_.empty() && rows_.left_out == left_out_before)
      throw InputError(std::format(
          "{} has nothing to learn from: up to its last row, on line {}, no text or completion has "
          "a token that follows another within the sequence of {}",
          path.string(), last_line, sequence_));
  }

  Rows finish() && {
    too_long_.require_none(sequence_, options_.positions);
    if (!has_target_)
      throw InputError(
          std::format("the rows have nothing to learn from: no target is within the sequence of "
                      "{}; raise data.sequence",
                      sequence_));
    if (rows_.is_chat && options_.chat_template->reads_time())
      rows_.chat_time = options_.chat_template->time().time_since_epoch().count();
    rows_.dataset = std::make_shared<Sequences>(std::move(store_).finish());
    return rows_;
  }

 private:
  void keep(TokenRow row, RowForm form) {
    if (store_.rows() == 0) {
      rows_.form = form;
      rows_.shortest = row.positions();
    }
    rows_.is_chat = rows_.is_chat || row.is_chat;
    rows_.truncated += row.is_cut() ? 1 : 0;
    rows_.shortest = std::min(rows_.shortest, row.positions());
    rows_.longest = std::max(rows_.longest, row.positions());
    for (Index at = 0; at < std::ssize(row.ids); ++at)
      if (!row.trained[at]) row.ids[at] = ~row.ids[at];
    store_.append(row.ids);
  }

  void check(const Record& record, const TokenRow& row) {
    require_in_vocabulary(row.ids, vocabulary_, tokenizer_);
    if (!options_.truncate && row.count - 1 > sequence_)
      too_long_.add(record.place(), row.count - 1);
  }

  const Tokenizer& tokenizer_;
  const RowOptions& options_;
  Index sequence_;
  Index vocabulary_;
  RowEncoder encoder_;
  TokenStore::Writer store_;
  Rows rows_;
  bool has_target_ = false;
  LongRows too_long_;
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
