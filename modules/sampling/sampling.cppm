// Choosing a language model's next token.
module;
#include <cstdint>
#include <optional>
#include <span>

export module snug.sampling;

import snug.core;

export namespace snug {

struct GenerateOptions {
  Index tokens = 64;                  ///< the most new ones
  double temperature = 0;             ///< 0 takes the likeliest token
  std::optional<Index> top_k;         ///< draws only from so many of the likeliest
  std::optional<std::uint64_t> seed;  ///< by default the run's
  /// Draws only from the fewest likeliest tokens whose probabilities add up to this.
  std::optional<double> top_p;
};

/// Throws InputError for a value that is out of range, or that would have no effect.
void check_options(const GenerateOptions& options);

std::int32_t sample_token(std::span<const float> logits, const GenerateOptions& options,
                          RandomKey key);

}  // namespace snug
