// A classifier of texts or pictures. docs/reference/tune.md has the reasons for the choices.
module;
#include <filesystem>
#include <format>
#include <memory>
#include <optional>
#include <string>
#include <vector>

module snug.tune;

import :choices;
import :draft;
import :pretrained;
import :recipe;

namespace snug {
namespace {

class Classifier final : public Pretrained {
 public:
  using Pretrained::Pretrained;

  Inspection complete(Draft& draft, const Notice& /*notice*/) const override {
    choose_model(draft);
    const config::Run run = provisional(draft);
    const bool is_resnet = !run.model.transformer()->residual_blocks.empty();
    if (is_resnet) draft.set_default("model.freeze_statistics", "true");
    Inspection data = run.model.takes_tokens() ? choose_sequence(draft, 128) : inspect_quietly(run);
    choose_held_out(draft, data, 0.15, 1000);
    choose_length(draft, data.samples,
                  {.batch = data.samples < 200 ? 8 : 16,
                   .updates = run.model.takes_tokens() ? 600 : 150,
                   .most_epochs = 10,
                   .most_between_validations = 200,
                   .patience = 3});
    choose_rate(draft, is_resnet ? 3 : 1);
    return data;
  }

  void describe(const config::Run& run, TunePreview& preview) const override {
    const Inspection& data = preview.data;
    const std::string goal = data.text_columns.empty() ? "a picture's folder"
                                                       : first_few({data.target}) + " from " +
                                                             first_few(data.text_columns);
    preview.task = std::format("to predict {}, among {} classes: {}", goal, data.labels.size(),
                               first_few(data.labels));
    preview.try_it = predict_command(run, shell_word(run.data.source.paths[0].native()));
  }
};

}  // namespace

std::unique_ptr<Recipe> classifier_recipe(std::optional<config::Source::Format> format) {
  return std::make_unique<Classifier>("classify", format);
}

}  // namespace snug
