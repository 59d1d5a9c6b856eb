// Encoded rows of any length, in temporary files.
module;
#include <optional>
#include <span>
#include <string>

module snug.text:token_store;

import snug.streams;
import snug.tokenizer;

namespace snug::data {

class TokenStore {
 public:
  /// Where a row lies among all the tokens.
  struct Entry {
    Index first = 0;
    Index tokens = 0;
  };

  class Writer {
   public:
    explicit Writer(const std::string& name) : entries_(name), tokens_(name) {}

    void append(std::span<const Token> row);
    Index rows() const { return rows_; }
    TokenStore finish() &&;

   private:
    Spool entries_;
    Spool tokens_;
    Index rows_ = 0;
    Index written_ = 0;
  };

  Index rows() const { return rows_; }
  Entry entry(Index row) const;
  void read(Index first, std::span<Token> into) const;
  /// Throws Error unless a row's `positions` fit in the `room` that it was given.
  void require_room(Index row, Index positions, Index room) const;

 private:
  TokenStore(File entries, File tokens, Index rows);

  File entries_;
  File tokens_;
  Index rows_;
};

/// The rows that need a longer sequence. They are reported at the end, when the longest is known.
class LongRows {
 public:
  void add(const std::string& place, Index needed);
  bool empty() const { return count_ == 0; }
  /// `positions` is the longest sequence that the model allows.
  void require_none(Index sequence, std::optional<Index> positions) const;

 private:
  Index count_ = 0;
  Index longest_ = 0;
  std::string first_;
};

void require_in_vocabulary(std::span<const Token> ids, Index vocabulary,
                           const Tokenizer& tokenizer);

}  // namespace snug::data
