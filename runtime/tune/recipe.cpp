// What `snug tune` chooses. docs/reference/tune.md has the reasons.
module;
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <format>
#include <optional>
#include <ranges>
#include <string>
#include <variant>
#include <vector>

module snug.tune;

import snug.datasets;
import snug.hub;
import snug.json;
import snug.models;
import snug.plugins;
import snug.snapshots;
import :draft;
import :recipe;

namespace snug {
namespace {

namespace fs = std::filesystem;

constexpr Index least_window = 16;
constexpr Index most_window = 256;
constexpr Index least_windows = 20;
constexpr Index usual_length = 2048;  // rows up to this are never cut
constexpr Index least_to_hold_out = 10;
constexpr Index most_held_out = 200;
constexpr Index wanted_updates = 300;
constexpr Index most_epochs = 10;
constexpr Index most_between_validations = 100;

const config::Transformer& model_of(const config::Run& run) {
  return std::get<config::Transformer>(run.model.family);
}

/// The run as far as it is chosen, with any length.
config::Run provisional(Draft draft) {
  if (!draft.is_given("train.steps")) draft.set_default("train.epochs", "1");
  // These may be given before the keys that they need are chosen.
  std::vector<std::string> without{"train.keep=null", "train.patience=null",
                                   "train.validate_every=null"};
  if (!draft.is_given("accumulation.micro_batch")) without.emplace_back("accumulation.steps=null");
  return draft.run(without);
}

Inspection inspect(const config::Run& run) {
  return inspect_run(run, 1, [](const std::string&) {});  // training gives the same notices
}

Inspection choose_data(Draft& draft) {
  config::Run run = provisional(draft);
  const Index positions = model_of(run).positions;
  if (!run.data.source.has_rows()) {
    // A short text gets shorter windows, so that there are enough of them.
    run.data.source.sequence = 1;
    const Index tokens = inspect(run).trained_tokens;
    const Index length = std::max(tokens / least_windows, std::min(tokens, least_window));
    draft.set_default("data.sequence", std::to_string(std::min({length, most_window, positions})));
    return inspect_draft(draft);
  }
  if (!draft.is_given("data.truncate")) run.data.source.truncate = true;
  Inspection data = inspect(run);
  // The longest row sets the memory for all, so a few that are far longer are cut.
  const Index sequence = std::min(positions, std::max(usual_length, data.percentile_99));
  if (!run.data.source.truncate ||
      (data.longest <= sequence && data.truncated + data.left_out == 0))
    return data;
  draft.set_default("data.sequence", std::to_string(sequence));
  draft.set_default("data.truncate", "true");
  return inspect_draft(draft);
}

void choose_held_out(Draft& draft, Inspection& data) {
  const Index samples = data.samples + data.held_out;
  if (samples >= least_to_hold_out)
    draft.set_default(
        "data.validation",
        std::format("{:.2g}", std::min(0.1, most_held_out / static_cast<double>(samples))));
  data.held_out = split_of(provisional(draft), samples).held;
  data.samples = samples - data.held_out;
}

Index batch_for(Index samples) {
  if (samples < 100) return 4;
  return samples < 2000 ? 8 : 16;
}

void choose_length(Draft& draft, Index samples) {
  const std::optional<Index> micro_batch = provisional(draft).accumulation.micro_batch;
  if (!micro_batch || !draft.is_given("accumulation.steps"))
    draft.set_default("train.batch",
                      std::to_string(std::max(batch_for(samples), micro_batch.value_or(1))));
  const config::Run run = provisional(draft);
  const Index per_epoch = divide_up(samples, run.train.batch);
  if (!draft.is_given("train.steps"))
    draft.set_default("train.epochs", std::to_string(std::clamp<Index>(
                                          divide_up(wanted_updates, per_epoch), 2, most_epochs)));
  if (!run.data.validates()) return;
  if (per_epoch > most_between_validations && !run.train.steps)
    draft.set_default(
        "train.validate_every",
        std::to_string(divide_up(per_epoch, divide_up(per_epoch, most_between_validations))));
  draft.set_default("train.keep", R"("best")");
  draft.set_default("train.patience", "3");
}

std::string norms_and_biases(config::Transformer model) {
  model.lora.reset();
  const nn::Outline outline = nn::outline_of(model);
  std::string list;
  for (const char* pattern : {"*.bias", "*norm.weight", "*.ln_?.weight"})
    if (std::ranges::any_of(std::views::keys(outline.weights),
                            [&](const std::string& name) { return matches_glob(pattern, name); }))
      list += std::format(R"({}"{}")", list.empty() ? "" : ",", pattern);
  return '[' + list + ']';
}

void choose_optimizer(Draft& draft) {
  const config::Run run = provisional(draft);
  const config::Transformer& model = model_of(run);
  // These are AdamW's rates. Another optimizer's stand to them as its default does to AdamW's.
  const Catalog catalog(run.plugins);
  const auto usual = [&](const std::string& type) {
    return catalog.find(PluginKind::Optimizer, type).defaults.learning_rate;
  };
  const double rate = (model.lora ? 4e-4 : 4e-5) *
                      std::sqrt(2048 / static_cast<double>(model.width)) *
                      usual(run.optimizer.type) / usual("adamw");
  draft.set_default("optimizer.lr", std::format("{:.1e}", rate));
  draft.set_default("optimizer.schedule", R"("cosine")");
  draft.set_default("optimizer.warmup_steps", "0.05");
  draft.set_default("optimizer.clip_norm", "1");
  draft.set_default("optimizer.no_decay", norms_and_biases(model));
}

/// A dry run may have put in a file for another model, with which no snapshot could go on.
std::string text_to_resume(const fs::path& file) {
  std::string text = config::read_run_file(file);
  const fs::path folder = file.parent_path();
  const auto trained = config::trained_run_file(folder);
  const auto model_in = [](const std::string& run) {
    return json::parse(run)["model"].object_text();
  };
  const bool is_replaced = !snapshot_files(staging_in(folder)).empty();
  return trained && !is_replaced && model_in(*trained) != model_in(text) ? *trained : text;
}

}  // namespace

bool resumes_file(const TuneOptions& options) {
  return options.training.resume && fs::exists(options.out / config::own_run_name);
}

Draft start_draft(const TuneOptions& options) {
  const fs::path file = options.out / config::own_run_name;
  const json::Field given = json::parse("{}", {.overrides = options.overrides});
  if (given.has("output") && given["output"].has("dir"))
    throw InputError("the output folder is named by --out, and not by output.dir");

  // The data is checked first, since the model may take long to download.
  std::vector<std::string> settings{"model.type=transformer"};
  if (const json::Field keys = given["data"]; !keys["format"] && !resumes_file(options)) {
    const auto encoding =
        keys["encoding"] ? std::optional(keys["encoding"].string()) : std::nullopt;
    const auto format = text_format_of(options.data, encoding, {file, options.model, options.out});
    settings.push_back("data.format=" + config::name_of(format));
  }
  settings.push_back(config::path_setting("data.path", options.data));
  const hub::Location model = hub::locate(options.model, {}, hub::Part::Description);
  settings.push_back(model.name ? std::format(R"(model.path="{}")", *model.name)
                                : config::path_setting("model.path", model.path));
  if (options.full) settings.emplace_back("model.lora=null");
  if (options.budget) settings.push_back("memory.budget=" + *options.budget);
  settings.emplace_back("output.dir=.");
  settings.insert(settings.end(), options.overrides.begin(), options.overrides.end());

  if (resumes_file(options))
    return in_context(file.string(), [&] { return Draft(file, text_to_resume(file), settings); });
  Draft draft(file, R"({"model": {}, "data": {}, "train": {}, "optimizer": {}})", settings);
  draft.set_default("precision", R"("auto")");
  if (!draft.is_given("model.lora.path")) {
    draft.set_default("model.lora.rank", "16");
    draft.set_default("model.lora.alpha", "32");
    draft.set_default("model.lora.targets", R"("all-linear")");
  }
  return draft;
}

Inspection inspect_draft(const Draft& draft) { return inspect(provisional(draft)); }

Inspection complete_draft(Draft& draft) {
  Inspection data = choose_data(draft);
  choose_held_out(draft, data);
  choose_length(draft, data.samples);
  choose_optimizer(draft);
  draft.set_default("output.keep_snapshots", "1");
  return data;
}

}  // namespace snug
