module;
#include <cmath>
#include <format>
#include <map>
#include <optional>
#include <string>

module snug.snapshots;

namespace snug {
namespace {

std::string key_of(const char* name) { return std::string("snug.validation.") + name; }

}  // namespace

void Validations::add(Index step, const Evaluation& result) {
  latest_step = step;
  ++since_best;
  if (!std::isfinite(result.loss) || (best && result.loss >= best->loss)) return;
  best = result;
  best_step = step;
  since_best = 0;
}

data::Metadata metadata_of(const Validations& validations) {
  if (validations.samples.empty()) return {};
  data::Metadata metadata{{key_of("samples"), validations.samples}};
  const auto put = [&](const char* name, std::optional<double> value) {
    if (value) metadata[key_of(name)] = std::format("{:.17g}", *value);
  };
  put("starting_loss", validations.starting_loss);
  put("latest_step", validations.latest_step);
  put("since_best", validations.since_best);
  if (const std::optional<Evaluation>& best = validations.best) {
    put("best_step", validations.best_step);
    put("best_loss", best->loss);
    put("best_accuracy", best->accuracy);
    put("best_perplexity", best->perplexity);
    put("best_rmse", best->rmse);
    put("best_r2", best->r2);
    put("best_samples", best->samples);
  }
  return metadata;
}

Validations validations_in(const data::Metadata& metadata) {
  if (!metadata.contains(key_of("samples"))) return {};
  const auto score = [&](const char* name) { return number_in<double>(metadata, key_of(name)); };
  const auto count = [&](const char* name) -> Index {
    return number_in<int>(metadata, key_of(name)).value_or(0);
  };
  Validations validations{.samples = metadata.at(key_of("samples")),
                          .starting_loss = score("starting_loss"),
                          .best_step = count("best_step"),
                          .latest_step = count("latest_step"),
                          .since_best = count("since_best")};
  if (const auto loss = score("best_loss"))
    validations.best = {
        *loss, score("best_accuracy"), score("best_perplexity"), count("best_samples"),
        {},    score("best_rmse"),     score("best_r2")};
  return validations;
}

}  // namespace snug
