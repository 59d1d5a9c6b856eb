// How a model's text becomes ids.
module;
#include <map>
#include <optional>
#include <string>

export module snug.snapshots:tokens;

import snug.chat;
import snug.config;
import snug.tokenizer;

export namespace snug {

/// It knows every token at which the model stops. Throws InputError if the model has none, and its
/// tokens are not known to be bytes.
data::Tokenizer tokenizer_of(const config::Transformer& model);

/// That of the tokenizer's folder.
bool has_chat_template(const config::Transformer& model);
std::optional<data::ChatTemplate> chat_template_of(const config::Transformer& model);

/// What ends a row, so that the model learns where to stop.
std::optional<data::Token> end_token_of(const config::Transformer& model,
                                        const data::Tokenizer& tokenizer);

/// A transformer's `rewritten`, completed with how its data becomes ids. `tokenizer` is null unless
/// it trains on text, and a model `is_fresh` if it starts from no weights. `layout` is that of
/// its prompts, if it learns from text. This reads the model's folder, so call it before the budget
/// is fitted.
std::map<std::string, std::string> rewritten_files(config::Transformer model,
                                                   const data::Tokenizer* tokenizer, bool is_fresh,
                                                   std::optional<config::PromptLayout> layout);

}  // namespace snug
