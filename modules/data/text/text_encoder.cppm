// From a text, or a pair of texts, to the ids that Transformers gives a classifier for it.
module;
#include <deque>
#include <vector>

module snug.text:text_encoder;

import snug.tokenizer;
import :cells;
import :texts;

namespace snug::data {

struct TextTokens {
  std::vector<Token> ids;  ///< cut to the sequence, and never none
  Index count = 0;         ///< before any cut
  bool is_empty = false;   ///< the texts gave no token
};

class TextEncoder {
 public:
  /// Both must outlive it.
  TextEncoder(const Tokenizer& tokenizer, const TextOptions& options);

  /// An empty `second` is none.
  TextTokens encode(const LongText& first, const LongText& second = {});

 private:
  struct Passage {
    std::deque<Token> tokens;  ///< those that a cut could keep
    Index count = 0;
  };

  void take(Token token);
  Passage passage_of(const LongText& text);
  Token typed(Token token, Token type) const;

  const Tokenizer& tokenizer_;
  const TextOptions& options_;
  Layout single_;
  Layout pair_;
  bool cuts_left_;
  Passage open_;
  Tokenizer::Encoder encoder_;
};

}  // namespace snug::data
