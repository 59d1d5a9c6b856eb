// How a model's text becomes ids.
module;
#include <optional>

module snug.trainer:tokens;

import snug.config;
import snug.data;

namespace snug {

data::Tokenizer tokenizer_of(const config::Transformer& model);

/// What ends a row, so that the model learns where to stop.
std::optional<data::Token> end_token_of(const config::Transformer& model,
                                        const data::Tokenizer& tokenizer);

}  // namespace snug
