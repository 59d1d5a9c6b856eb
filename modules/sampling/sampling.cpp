module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <format>
#include <functional>
#include <limits>
#include <span>
#include <vector>

module snug.sampling;

namespace snug {
namespace {

/// The least logit that may be drawn. As in Transformers, `top_p` is a share of what `top_k`
/// leaves, at the temperature.
float least_logit(std::span<const float> logits, const GenerateOptions& options) {
  if (!options.top_k && !options.top_p) return std::numeric_limits<float>::lowest();
  std::vector<float> best(std::min(options.top_k.value_or(INT32_MAX), std::ssize(logits)));
  std::ranges::partial_sort_copy(logits, best, std::greater{});
  if (!options.top_p) return best.back();
  const auto odds = [&](float logit) { return std::exp((logit - best[0]) / options.temperature); };
  double wanted = 0;
  for (const float logit : best) wanted += *options.top_p * odds(logit);
  for (const float logit : best) {
    wanted -= odds(logit);
    if (wanted <= 0) return logit;
  }
  return best.back();
}

}  // namespace

void check_options(const GenerateOptions& options) {
  if (options.tokens < 1 || options.tokens > INT32_MAX)
    throw InputError(
        std::format("tokens is {}, but must be from 1 to {}", options.tokens, INT32_MAX));
  if (!std::isfinite(options.temperature) || options.temperature < 0)
    throw InputError("temperature must be a number that is not negative");
  if (options.top_k && (*options.top_k < 1 || options.temperature == 0))
    throw InputError("top_k must be at least 1, and needs a temperature above 0");
  if (const auto p = options.top_p;
      p && (std::isnan(*p) || *p <= 0 || *p > 1 || options.temperature == 0))
    throw InputError("top_p must be above 0 and at most 1, and needs a temperature above 0");
}

/// Adding Gumbel noise to the scores and taking the greatest draws from their softmax.
std::int32_t sample_token(std::span<const float> logits, const GenerateOptions& options,
                          RandomKey key) {
  if (options.temperature == 0)
    return static_cast<std::int32_t>(std::ranges::max_element(logits) - logits.begin());
  const float least = least_logit(logits, options);
  std::int32_t chosen = 0;
  double most = std::numeric_limits<double>::lowest();
  for (std::int32_t id = 0; id < std::ssize(logits); ++id) {
    if (logits[id] < least) continue;
    const double uniform = (static_cast<double>(key.fork(id).bits() >> 12) + 0.5) * 0x1p-52;
    const double score = logits[id] - options.temperature * std::log(-std::log(uniform));
    if (score > most) {
      most = score;
      chosen = id;
    }
  }
  return chosen;
}

}  // namespace snug
