// From a byte of a text to its token. A tokenizer may normalise, add or drop text, so the decoded
// tokens need not join to the text; instead, the part before that byte is encoded and compared.
module;
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

module snug.chat:offsets;

import snug.chat;

namespace snug::data::chat {

/// Without the leading and trailing ids.
std::vector<Token> ids_of(std::string_view text, const Tokenizer& tokenizer);

/// The tokens before a byte. The two counts differ if one token has bytes on both sides.
struct Cut {
  std::size_t ended = 0;
  std::size_t begun = 0;
};

class TokenOffsets {
 public:
  /// `ids` are those of `text`. All three must outlive this.
  TokenOffsets(std::string_view text, std::span<const Token> ids, const Tokenizer& tokenizer);

  /// Rising offsets cost little more than one pass over the text.
  Cut cut_at(std::size_t offset);

 private:
  /// A byte at which a token starts, and that token's index.
  struct Anchor {
    std::size_t offset = 0;
    std::size_t index = 0;
  };

  /// Encodes from the anchor to the offset, and returns how many ids are those of the whole text.
  std::size_t compare(const Anchor& anchor, std::size_t offset);

  std::string_view text_;
  std::span<const Token> ids_;
  const Tokenizer& tokenizer_;
  std::vector<Token> part_;
  Tokenizer::Encoder encoder_;
  Anchor proven_;                 ///< to encode from here gives the whole text's ids
  std::optional<Anchor> latest_;  ///< which may not be so in the middle of a word
};

}  // namespace snug::data::chat
