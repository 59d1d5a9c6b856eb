// Fine-tuning a language model. docs/reference/tune.md has the reasons for the choices.
module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <format>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

module snug.tune;

import snug.datasets;
import snug.generation;
import snug.hub;
import snug.json;
import snug.models;
import snug.trainer;
import :choices;
import :draft;
import :recipe;

namespace snug {
namespace {

namespace fs = std::filesystem;

constexpr Index least_window = 16;
constexpr Index most_window = 256;
constexpr Index least_windows = 20;
constexpr Index usual_length = 2048;  // rows up to this are never cut

const config::Transformer& model_of(const config::Run& run) {
  return std::get<config::Transformer>(run.model.family);
}

Inspection choose_data(Draft& draft) {
  config::Run run = provisional(draft);
  const Index positions = model_of(run).positions;
  if (!run.data.source.has_rows()) {
    // A short text gets shorter windows, so that there are enough of them.
    run.data.source.sequence = 1;
    const Index tokens = inspect_quietly(run).trained_tokens;
    const Index length = std::max(tokens / least_windows, std::min(tokens, least_window));
    draft.set_default("data.sequence", std::to_string(std::min({length, most_window, positions})));
    return inspect_quietly(provisional(draft));
  }
  if (!draft.is_given("data.truncate")) run.data.source.truncate = true;
  Inspection data = inspect_quietly(run);
  // The longest row sets the memory for all, so a few that are far longer are cut.
  const Index sequence = std::min(positions, std::max(usual_length, data.percentile_99));
  if (!run.data.source.truncate ||
      (data.longest <= sequence && data.truncated + data.left_out == 0))
    return data;
  draft.set_default("data.sequence", std::to_string(sequence));
  draft.set_default("data.truncate", "true");
  return inspect_quietly(provisional(draft));
}

Index batch_for(Index samples) {
  if (samples < 100) return 4;
  return samples < 2000 ? 8 : 16;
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

/// What comes before the row's first answer, or else the start of its text.
std::vector<std::int32_t> prompt_of(const InspectedRow& row) {
  constexpr Index opening = 16;
  const Index untrained = std::ranges::find(row.trained, true) - row.trained.begin();
  const Index count =
      untrained > 1 ? untrained : std::min(opening, divide_up(std::ssize(row.ids), 2));
  return {row.ids.begin(), row.ids.begin() + count};
}

std::string answer_to(const InspectedRow& row, bool is_chat, const config::Run& run,
                      const std::optional<fs::path>& weights, Bytes most_resident) {
  release_free_memory();
  if (resident_bytes() > most_resident)
    throw Error("the budget has no room to read the tokenizer again");
  Generator generator(run, weights, [](const std::string&) {});
  PromptTokens tokens{.ids = prompt_of(row), .is_question = is_chat};
  if (const auto chat = is_chat ? chat_template_of(generator.model()) : std::nullopt)
    tokens.end_of_turn = chat->end_of_turn(generator.tokenizer());
  const Prompt prompt = generator.prompt(std::move(tokens), {});
  generator.start(prompt);
  const GenerationReport report = generator.generate(prompt, [](std::string_view) { return true; });
  return report.text + (report.ended ? "" : "...");
}

class Language final : public Recipe {
 public:
  std::vector<std::string> settings(const TuneOptions& options) const override {
    const fs::path file = options.out / config::own_run_name;
    const json::Field given = json::parse("{}", {.overrides = options.overrides});
    // The data is checked first, since the model may take long to download.
    std::vector<std::string> settings{"model.type=transformer"};
    if (const json::Field keys = given["data"]; !keys["format"] && !resumes_file(options)) {
      const auto encoding =
          keys["encoding"] ? std::optional(keys["encoding"].string()) : std::nullopt;
      const auto format =
          text_format_of(options.data, encoding, {file, options.model, options.out});
      settings.push_back("data.format=" + config::name_of(format));
    }
    const hub::Location model = hub::locate(options.model, {}, hub::Part::Description);
    settings.push_back(model.name ? std::format(R"(model.path="{}")", *model.name)
                                  : config::path_setting("model.path", model.path));
    if (options.full) settings.emplace_back("model.lora=null");
    return settings;
  }

  Inspection complete(Draft& draft, const Notice& /*notice*/) const override {
    draft.set_default("precision", R"("auto")");
    if (!draft.is_given("model.lora.path")) {
      draft.set_default("model.lora.rank", "16");
      draft.set_default("model.lora.alpha", "32");
      draft.set_default("model.lora.targets", R"("all-linear")");
    }
    Inspection data = choose_data(draft);
    choose_held_out(draft, data, 0.1, 200);
    choose_length(draft, data.samples,
                  {.batch = batch_for(data.samples),
                   .updates = 300,
                   .most_epochs = 10,
                   .most_between_validations = 100,
                   .patience = 3});
    const config::Transformer model = model_of(provisional(draft));
    choose_optimizer(
        draft, (model.lora ? 4e-4 : 4e-5) * std::sqrt(2048 / static_cast<double>(model.width)));
    draft.set_default("optimizer.no_decay", norms_and_biases(model));
    return data;
  }

  bool has_baseline() const override { return false; }

  void describe(const config::Run& run, TunePreview& preview) const override {
    const std::string folder = shell_word(run.file.parent_path().native());
    preview.try_it =
        preview.data.is_chat ? "snug chat " + folder : "snug generate " + folder + " --prompt TEXT";
  }

  void demonstrate(const config::Run& run, Bytes most_resident, TuneReport& report) const override {
    const Inspection& data = report.preview.data;
    report.answers = {answer_to(data.rows[0], data.is_chat, run, run.model.weights, most_resident),
                      answer_to(data.rows[0], data.is_chat, run, std::nullopt, most_resident)};
  }
};

}  // namespace

std::unique_ptr<Recipe> language_recipe() { return std::make_unique<Language>(); }

}  // namespace snug
