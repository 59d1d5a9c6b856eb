// How a model's text becomes ids.
module;
#include <map>
#include <optional>
#include <string>

module snug.trainer:tokens;

import snug.config;
import snug.tokenizer;

namespace snug {

/// It knows every token at which the model stops. Throws InputError if the model has none, and its
/// tokens are not known to be bytes.
data::Tokenizer tokenizer_of(const config::Transformer& model);

/// What ends a row, so that the model learns where to stop.
std::optional<data::Token> end_token_of(const config::Transformer& model,
                                        const data::Tokenizer& tokenizer);

/// A transformer's `rewritten`, completed with how the run's data becomes ids. It reads the model's
/// folder and loads the tokenizer, so call it before the budget is fitted.
std::map<std::string, std::string> rewritten_files(const config::Run& run);

}  // namespace snug
