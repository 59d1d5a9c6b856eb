// The lines of a JSONL file, as tokens.
module;
#include <functional>
#include <optional>

module snug.text:jsonl_rows;

import snug.tokenizer;
import :row_encoder;

namespace snug::data {

/// Calls `take` for each line that is not blank, with at most `most_tokens` kept. No line is ever
/// whole in memory. Throws an InputError that names the file and the line.
void for_each_row(const File& file, const Tokenizer& tokenizer, std::optional<Token> end,
                  Index most_tokens, const std::function<void(const TokenRow&)>& take);

}  // namespace snug::data
