module;
#include <functional>
#include <string>
#include <string_view>
#include <vector>

export module snug.trainer:generation;

import snug.config;
import snug.report;
import snug.sampling;
import snug.tokenizer;
import :core;

export namespace snug {

/// A bound on what a token of a text takes: its id and its bytes, as they grow and as JSON.
inline constexpr Bytes bytes_per_token = 256;

/// A text to continue, checked against the model.
class Prompt {
 public:
  /// The model and the tokenizer must outlive this.
  Prompt(const config::Transformer& model, const data::Tokenizer& tokenizer, std::string_view text,
         const GenerateOptions& options, const Notice& notice)
      : Prompt(model, tokenizer, tokenizer.encode(text), options, notice) {}
  Prompt(const config::Transformer& model, const data::Tokenizer& tokenizer,
         std::vector<data::Token> ids, const GenerateOptions& options, const Notice& notice);

  Index size() const { return std::ssize(ids_); }
  /// The positions that generating needs.
  Index context() const { return context_; }

  /// The trainer must generate for at least that context. `take` gets each new token and its bytes,
  /// and says whether to go on. The report has no text.
  GenerationReport generate(TrainerCore& trainer,
                            const std::function<bool(data::Token, const std::string&)>& take) const;

 private:
  const data::Tokenizer& tokenizer_;
  GenerateOptions options_;
  std::vector<data::Token> ids_;
  Index context_;
};

}  // namespace snug
