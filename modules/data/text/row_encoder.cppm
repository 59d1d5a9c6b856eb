// From a row's texts to its tokens.
module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

module snug.text:row_encoder;

import snug.tokenizer;

namespace snug::data {

struct TokenRow {
  std::size_t line = 0;
  std::vector<Token> tokens;  ///< the first ones, if there are too many to keep
  Index count = 0;            ///< of all tokens
  Index prompt = 0;           ///< how many of them are not to be learnt

  Index positions() const { return std::max<Index>(std::ssize(tokens) - 1, 0); }
  /// The leading targets, which are part of the prompt.
  Index ignored() const { return std::clamp<Index>(prompt - 1, 0, positions()); }
};

class RowEncoder {
 public:
  enum Part : std::uint8_t { Text, Prompt, Completion };
  static constexpr std::array<std::string_view, 3> keys{"text", "prompt", "completion"};

  /// It keeps at most `most_tokens` of a row.
  RowEncoder(const Tokenizer& tokenizer, std::optional<Token> end, Index most_tokens);

  void open(Part part);
  /// A piece of the open part.
  void write(std::string_view piece, bool is_last);
  /// Gives the row, and makes ready for the next.
  void finish(TokenRow& row);

 private:
  struct Passage {
    bool present = false;
    std::vector<Token> tokens;  ///< the first ones
    Index count = 0;
    std::optional<Token> last;  ///< that is not white space
  };

  Tokenizer tokenizer_;
  std::vector<Token> leading_;
  std::optional<Token> end_;
  Index most_tokens_;
  Tokenizer::Encoder encoder_;
  std::array<Passage, 3> passages_;
  Passage* open_ = nullptr;
};

}  // namespace snug::data
