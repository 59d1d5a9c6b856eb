module;
#include <algorithm>
#include <format>
#include <optional>
#include <span>
#include <string>
#include <utility>

module snug.text;

import :token_store;

namespace snug::data {

void TokenStore::Writer::append(std::span<const Token> row) {
  const Entry entry{written_, std::ssize(row)};
  entries_.append(std::as_bytes(std::span(&entry, 1)));
  tokens_.append(std::as_bytes(row));
  written_ += entry.tokens;
  ++rows_;
}

TokenStore TokenStore::Writer::finish() && {
  return {std::move(entries_).finish(), std::move(tokens_).finish(), rows_};
}

TokenStore::TokenStore(File entries, File tokens, Index rows)
    : entries_(std::move(entries)), tokens_(std::move(tokens)), rows_(rows) {}

TokenStore::Entry TokenStore::entry(Index row) const {
  Entry found;
  entries_.read(row * Bytes{sizeof(Entry)}, std::as_writable_bytes(std::span(&found, 1)));
  return found;
}

void TokenStore::read(Index first, std::span<Token> into) const {
  tokens_.read(first * Bytes{sizeof(Token)}, std::as_writable_bytes(into));
}

void TokenStore::require_room(Index row, Index positions, Index room) const {
  if (positions > room)
    throw Error(std::format("row {} of {} has {} positions, but was given room for {}", row,
                            tokens_.name(), positions, room));
}

void LongRows::add(const std::string& place, Index needed) {
  longest_ = std::max(longest_, needed);
  if (count_++ == 0) first_ = std::format("{}: the row needs a sequence of {}", place, needed);
}

void LongRows::require_none(Index sequence, std::optional<Index> positions) const {
  if (positions && longest_ > *positions)
    throw InputError(std::format(
        "{}, and the longest row {}, but the model has only {} positions; set data.truncate to "
        "cut the rows that are too long ({} in all)",
        first_, longest_, *positions, count_));
  if (count_ > 0)
    throw InputError(std::format(
        "{}, but data.sequence is {}; set it to {}, which holds the longest row, or set "
        "data.truncate to cut the rows that are too long ({} in all)",
        first_, sequence, longest_, count_));
}

void require_in_vocabulary(std::span<const Token> ids, Index vocabulary,
                           const Tokenizer& tokenizer) {
  for (const Token token : ids)
    if (token >= vocabulary)
      throw InputError(std::format(
          "the row has the token {}, but the model's vocab_size is {}; {} needs {}", token,
          vocabulary, tokenizer.is_bytes() ? "text as bytes" : "the tokenizer", tokenizer.size()));
}

}  // namespace snug::data
