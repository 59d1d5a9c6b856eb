module;
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

export module snug.trainer:generation;

import snug.chat;
import snug.config;
import snug.programs;
import snug.report;
import snug.sampling;
import :core;

export namespace snug {

/// A bound on what a token of a text takes: its id and its bytes, as they grow and as JSON.
inline constexpr Bytes bytes_per_token = 256;
/// A longer text is not language. A budget has room for its ids, even if each byte is a token.
inline constexpr Bytes most_bytes_per_position = 16;

/// Knows which tokens have their keys and values in a trainer's cache, so that a text which starts
/// with them does not compute them again. Nothing else may use the trainer meanwhile.
class KeyValueCache {
 public:
  explicit KeyValueCache(TrainerCore& trainer) : trainer_(trainer) {}

  const TrainerCore& trainer() const { return trainer_; }
  /// For the token after `text`, which must fit the cache. `tick` comes between the parts of a long
  /// text, and may throw.
  std::span<const float> logits_after(std::span<const data::Token> text, const Tick& tick = {});

 private:
  TrainerCore& trainer_;
  std::vector<data::Token> held_;
};

struct PromptTokens {
  std::vector<data::Token> ids;
  std::optional<data::Token> end_of_turn;  ///< ends the text, as the model's end tokens do
  bool is_question = false;                ///< what follows is a text of its own
};

/// The text as a user's turn in that layout, unless it `may_be_rendered` already and is. Only the
/// layout Template needs `chat`.
PromptTokens prompt_tokens(std::string_view text, config::PromptLayout layout,
                           const data::Tokenizer& tokenizer,
                           const std::optional<data::ChatTemplate>& chat, bool may_be_rendered);

/// A text to continue, checked against the model.
class Prompt {
 public:
  /// The tokenizer must outlive this.
  Prompt(const config::Transformer& model, const data::Tokenizer& tokenizer, PromptTokens tokens,
         const GenerateOptions& options, const Notice& notice);

  Index size() const { return std::ssize(tokens_.ids); }
  bool is_question() const { return tokens_.is_question; }
  /// With all the tokens that may be added.
  Index longest_text() const { return size() + options_.tokens; }
  /// The positions that generating needs.
  Index context() const { return context_; }

  /// The cache must hold at least that context. `take` gets each new token and its bytes, and says
  /// whether to go on. The report has no text.
  GenerationReport generate(KeyValueCache& cache,
                            const std::function<bool(data::Token, const std::string&)>& take,
                            const Tick& tick) const;

 private:
  const data::Tokenizer& tokenizer_;
  GenerateOptions options_;
  PromptTokens tokens_;
  Index context_;
};

}  // namespace snug
