// Fine-tuning a language model. docs/reference/tune.md has the reasons for the choices.
module;
#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.tune;

import snug.datasets;
import snug.generation;
import snug.trainer;
import :choices;
import :draft;
import :pretrained;
import :recipe;

namespace snug {
namespace {

namespace fs = std::filesystem;

constexpr Index least_window = 16;
constexpr Index most_window = 256;
constexpr Index least_windows = 20;

Inspection choose_windows(Draft& draft) {
  // A short text gets shorter windows, so that there are enough of them.
  config::Run run = provisional(draft);
  run.data.source.sequence = 1;
  const Index tokens = inspect_quietly(run).trained_tokens;
  const Index length = std::max(tokens / least_windows, std::min(tokens, least_window));
  const Index positions = run.model.transformer()->positions;
  draft.set_default("data.sequence", std::to_string(std::min({length, most_window, positions})));
  return inspect_quietly(provisional(draft));
}

Index batch_for(Index samples) {
  if (samples < 100) return 4;
  return samples < 2000 ? 8 : 16;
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

class Language final : public Pretrained {
 public:
  using Pretrained::Pretrained;

  Inspection complete(Draft& draft, const Notice& /*notice*/) const override {
    choose_model(draft);
    Inspection data = provisional(draft).data.source.has_rows() ? choose_sequence(draft, 2048)
                                                                : choose_windows(draft);
    choose_held_out(draft, data, 0.1, 200);
    choose_length(draft, data.samples,
                  {.batch = batch_for(data.samples),
                   .updates = 300,
                   .most_epochs = 10,
                   .most_between_validations = 100,
                   .patience = 3});
    choose_rate(draft);
    return data;
  }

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

std::unique_ptr<Recipe> language_recipe(std::optional<config::Source::Format> format) {
  return std::make_unique<Language>(nullptr, format);
}

}  // namespace snug
