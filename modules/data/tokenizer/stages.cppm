// Encoding is a chain of stages. Each cuts pieces of text into smaller ones for the next, and holds
// back only what further text could change.
module;
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

module snug.tokenizer:stages;

import snug.tokenizer;
import :config;
import :rules;

namespace snug::data::bpe {

class Stage {
 public:
  virtual ~Stage() = default;

  /// Takes the next whole characters of a piece, which ends with them if they are the `last`.
  /// By then all its ids are given. An empty piece counts for nothing.
  virtual void write(std::string_view text, bool last) = 0;
};

/// A stage that is shown again what it could not decide on, with more text after it.
class Scanner : public Stage {
 public:
  void write(std::string_view text, bool last) final;

 private:
  /// Returns how many bytes it is done with: all, if they are the `last`.
  virtual std::size_t scan(std::string_view text, bool last) = 0;

  std::string held_;
  std::size_t undecided_ = 0;
};

/// Throws Unencodable if `text` is too long to be worked on as one.
void check_length(std::string_view text);

inline bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

using StagePtr = std::unique_ptr<Stage>;
using Take = std::function<void(Token)>;

// A stage refers to its arguments, which must outlive it.

/// Gives the ids of added tokens, and passes on the text between them.
StagePtr extracting(const std::vector<AddedToken>& tokens, const Take& take, StagePtr next);
StagePtr splitting(const Split& split, StagePtr next);
/// Puts a space before each piece that starts with none.
StagePtr prefixing(StagePtr next);
/// Gives the ids of each piece, as one word.
StagePtr merging(const Rules& rules, const Take& take);

}  // namespace snug::data::bpe
