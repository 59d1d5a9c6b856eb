module;
#include <filesystem>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

module snug.trainer;

import snug.config;
import snug.weights;
import :holdout;
import :resumption;

namespace snug {
namespace {

constexpr const char* base_key = "the starting weights";

/// A snapshot needs none, so they may be gone, or replaced by the run's own result.
bool has_base(const config::Run& run) {
  if (!run.model.weights) return false;
  if (run.output.dir && resolved(*run.model.weights) == resolved(weights_in(*run.output.dir)))
    return false;
  try {
    data::open_weights(*run.model.weights);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void record_base(config::Settings& settings, const config::Run& run,
                 const std::optional<Snapshot>& resumed, const StartingWeights& weights) {
  if (!resumed)
    settings[base_key] = run.model.weights ? weights.checksum() : "random";
  else if (resumed->settings.contains(base_key))
    settings[base_key] = resumed->settings.at(base_key);
}

void require_same_base(const config::Run& run, const Snapshot& resumed,
                       const StartingWeights& saved, const Program& program) {
  if (!has_base(run)) return;
  const StartingWeights base(program, run.model.weights, run.seed);
  const auto recorded = resumed.settings.find(base_key);
  if (recorded != resumed.settings.end()
          ? recorded->second == base.checksum()
          : saved.frozen_checksum(program) == base.frozen_checksum(program))
    return;
  throw InputError(std::format(
      "cannot resume from {} on another base: the weights in {} are not those that its run started "
      "from; change model.path or model.weights back, or choose another output.dir",
      resumed.file.string(), run.model.weights->string()));
}

void require_same_samples(const Snapshot& resumed, const Holdout& holdout,
                          const config::Settings& now) {
  if (holdout.kinship.value_or(data::Kinship::Same) == data::Kinship::Same) return;
  std::string causes;
  for (const std::string& change : changes_since(resumed, now))
    if (change.starts_with("data.") || change.starts_with("the number of samples"))
      causes += (causes.empty() ? " (" : "; ") + change;
  throw InputError(std::format(
      "cannot resume from {} on other data: the samples are not those that its run trained on{}; "
      "pass --new-data to go on with these",
      resumed.file.string(), causes.empty() ? "" : causes + ")"));
}

}  // namespace snug
