module;
#include <algorithm>
#include <format>
#include <optional>
#include <string>
#include <vector>

module snug.tune;

import snug.datasets;
import snug.plugins;
import :choices;
import :draft;

namespace snug {

config::Run provisional(Draft draft, std::vector<std::string> overrides) {
  if (!draft.is_given("train.steps")) draft.set_default("train.epochs", "1");
  // These may be given before the keys that they need are chosen.
  overrides.insert(overrides.end(),
                   {"train.keep=null", "train.patience=null", "train.validate_every=null"});
  if (!draft.is_given("accumulation.micro_batch"))
    overrides.emplace_back("accumulation.steps=null");
  return draft.run(overrides);
}

Inspection inspect_quietly(const config::Run& run) {
  // Showing a picture would decode them all.
  const bool has_pictures = run.data.source.format == config::Source::Format::Images;
  return inspect_run(run, has_pictures ? 0 : 1, [](const std::string&) {});
}

void choose_held_out(Draft& draft, Inspection& data, double share, Index most) {
  constexpr Index least_to_hold_out = 10;
  const Index samples = data.samples + data.held_out;
  if (samples >= least_to_hold_out)
    draft.set_default("data.validation",
                      std::format("{:.2g}", std::min(share, static_cast<double>(most) /
                                                                static_cast<double>(samples))));
  data.held_out = split_of(provisional(draft), samples).held;
  data.samples = samples - data.held_out;
}

void choose_length(Draft& draft, Index samples, const Length& length) {
  const std::optional<Index> micro_batch = provisional(draft).accumulation.micro_batch;
  if (!micro_batch || !draft.is_given("accumulation.steps"))
    draft.set_default("train.batch",
                      std::to_string(std::max(length.batch, micro_batch.value_or(1))));
  const config::Run run = provisional(draft);
  const Index per_epoch = divide_up(samples, run.train.batch);
  if (!draft.is_given("train.steps"))
    draft.set_default("train.epochs",
                      std::to_string(std::clamp<Index>(divide_up(length.updates, per_epoch), 2,
                                                       length.most_epochs)));
  if (!run.data.validates()) return;
  if (per_epoch > length.most_between_validations && !run.train.steps)
    draft.set_default("train.validate_every",
                      std::to_string(divide_up(
                          per_epoch, divide_up(per_epoch, length.most_between_validations))));
  draft.set_default("train.keep", R"("best")");
  draft.set_default("train.patience", std::to_string(length.patience));
}

void choose_optimizer(Draft& draft, double adamw_rate) {
  const config::Run run = provisional(draft);
  // Another optimizer's rate stands to AdamW's as its default does.
  const Catalog catalog(run.plugins);
  const auto usual = [&](const std::string& type) {
    return catalog.find(PluginKind::Optimizer, type).defaults.learning_rate;
  };
  const double rate = adamw_rate * usual(run.optimizer.type) / usual("adamw");
  draft.set_default("optimizer.lr", std::format("{:.1e}", rate));
  draft.set_default("optimizer.schedule", R"("cosine")");
  draft.set_default("optimizer.warmup_steps", "0.05");
  draft.set_default("optimizer.clip_norm", "1");
}

}  // namespace snug
