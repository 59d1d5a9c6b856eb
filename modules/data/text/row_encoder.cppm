// From a row to its tokens.
module;
#include <algorithm>
#include <optional>
#include <vector>

module snug.text:row_encoder;

import snug.chat;
import :cells;
import :record;
import :rows;

namespace snug::data {

/// It has only the first tokens, if there are too many to keep.
struct TokenRow : ChatTokens {
  Index count = 0;       ///< of all tokens
  bool is_chat = false;  ///< see Rows

  Index positions() const { return std::max<Index>(std::ssize(ids) - 1, 0); }
  bool is_cut() const { return count > std::ssize(ids); }
  bool has_target() const { return std::ranges::count(trained, true) > 0; }
};

class RowEncoder {
 public:
  /// It keeps at most `most_tokens` of a row. Throws InputError if a template is asked for, and the
  /// model has none.
  RowEncoder(const Tokenizer& tokenizer, const RowOptions& options, Index most_tokens);

  TokenRow encode(Record& record, RowForm form);
  TokenRow encode(const RowText& row);

 private:
  struct Passage {
    std::vector<Token> tokens;  ///< the first ones
    Index count = 0;
    std::optional<Token> last;  ///< that is not white space
    std::optional<Token> very_last;
  };

  bool wraps(const LongText& prompt) const;
  TokenRow wrapped(const Conversation& conversation) const;
  TokenRow through_template(const Conversation& conversation) const;
  Passage passage_of(const LongText& text);
  TokenRow plain(const std::optional<LongText>& prompt, const LongText& completion);
  TokenRow cut(TokenRow row) const;

  Tokenizer tokenizer_;
  RowOptions options_;
  std::vector<Token> leading_;
  Index most_tokens_;
  Passage open_;
  Tokenizer::Encoder encoder_;
};

}  // namespace snug::data
