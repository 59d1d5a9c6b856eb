module;
#include <filesystem>
#include <optional>
#include <vector>

module snug.trainer;

import snug.config;
import snug.data;
import :tokens;

namespace snug {

data::Tokenizer tokenizer_of(const config::Transformer& model) {
  return model.tokenizer ? data::Tokenizer(*model.tokenizer) : data::Tokenizer();
}

std::optional<data::Token> end_token_of(const config::Transformer& model,
                                        const data::Tokenizer& /*tokenizer*/) {
  if (model.end_tokens.empty()) return std::nullopt;
  return static_cast<data::Token>(model.end_tokens[0]);
}

}  // namespace snug
