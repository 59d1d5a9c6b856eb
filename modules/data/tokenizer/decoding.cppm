// From ids to text, a token at a time.
module;
#include <cstddef>
#include <span>
#include <string>
#include <vector>

module snug.tokenizer:decoding;

import snug.tokenizer;
import :rules;
import :steps;

namespace snug::data::tokenization {

/// One text's way through the decoders. It refers to the rules.
class Decoding {
 public:
  Decoding(const Rules& rules, bool continues);

  std::string next(Token token);
  std::string all(std::span<const Token> tokens);

 private:
  std::string spelling_of(Token token) const;
  std::string decode(std::string piece, bool is_in_vocabulary);

  const Rules& rules_;
  bool is_first_;
  std::vector<std::size_t> strippable_;  ///< what each StripText may still take, by its place
};

}  // namespace snug::data::tokenization
