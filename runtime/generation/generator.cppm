// Text from a run's language model, with the whole process inside the run's budget.
module;
#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>

export module snug.generation:generator;

import snug.config;
import snug.programs;
import snug.ranks;
import snug.report;
import snug.sampling;
import snug.tokenizer;
import snug.trainer;

export namespace snug {

/// Gets each new token's bytes, and says whether to go on.
using TextSink = std::function<bool(std::string_view)>;

class Generator {
 public:
  /// Without `weights`: those in the output folder, else the model's starting ones. It reads only
  /// the tokenizer yet. The run must outlive this.
  Generator(const config::Run& run, std::optional<std::filesystem::path> weights, Notice notice);

  const config::Transformer& model() const { return model_; }
  const data::Tokenizer& tokenizer() const { return tokenizer_; }
  const Notice& notice() const { return notice_; }

  /// A text as the run's training would have given it to the model.
  Prompt prompt(std::string_view text, const GenerateOptions& options) const;
  Prompt prompt(PromptTokens tokens, const GenerateOptions& options) const;

  // One of these two loads the model.

  /// With just the room for this prompt.
  void start(const Prompt& prompt);
  /// With a cache for the most positions that fit in memory, halving from `most` down to `least`.
  /// Returns them. The caller may then allocate `other_bytes`.
  Index start(Index most, Index least, Bytes other_bytes);

  /// The report has the new text alone. `tick` comes while a long prompt is read, and may throw.
  GenerationReport generate(const Prompt& prompt, const TextSink& print, const Tick& tick = {});

 private:
  TrainerCore& open(Index positions, Bytes other_bytes);
  void open_weights(const std::optional<std::filesystem::path>& file, Index positions);
  /// Whether it has opened a snapshot that holds the same model in less memory.
  bool open_unmerged(Index positions);

  const config::Run& run_;
  const config::Transformer& model_;
  Notice notice_;
  data::Tokenizer tokenizer_;
  bool is_chosen_;  ///< the caller named the weights
  std::optional<std::filesystem::path> weights_;
  Ranks alone_;
  std::optional<TrainerCore> trainer_;
  std::optional<KeyValueCache> cache_;
};

}  // namespace snug
