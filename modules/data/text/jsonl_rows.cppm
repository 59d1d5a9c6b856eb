// The lines of a JSONL file, as tokens.
module;
#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

module snug.text:jsonl_rows;

import snug.tokenizer;

namespace snug::data {

struct TokenRow {
  std::size_t line = 0;
  std::vector<Token> tokens;  ///< the first ones, if there are too many to keep
  Index count = 0;            ///< of all tokens
  Index prompt = 0;           ///< how many of them are not to be learnt
};

/// Calls `take` for each line that is not blank, with at most `most_tokens` kept. No line is ever
/// whole in memory. Throws an InputError that names the file and the line.
void for_each_row(const File& file, const Tokenizer& tokenizer, std::optional<Token> end,
                  Index most_tokens, const std::function<void(const TokenRow&)>& take);

}  // namespace snug::data
