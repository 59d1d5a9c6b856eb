// An embedding model. docs/reference/tune.md has the reasons for the choices.
module;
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

class Embedding final : public Pretrained {
 public:
  using Pretrained::Pretrained;

  Inspection complete(Draft& draft, const Notice& /*notice*/) const override {
    choose_model(draft);
    Inspection data = choose_sequence(draft, 128);
    choose_held_out(draft, data, 0.15, 1000);
    choose_length(draft, data.samples,
                  {.batch = data.samples < 1000 ? 32 : 64,
                   .updates = 100,
                   .most_epochs = 5,
                   .most_between_validations = 100,
                   .patience = 3});
    choose_rate(draft, 0.5);
    return data;
  }

  void describe(const config::Run& run, TunePreview& preview) const override {
    preview.task = "to embed the texts of " + first_few(preview.data.text_columns) +
                   " so that the first two of a row are nearest";
    preview.try_it = predict_command(run, "TEXTS.txt");
  }
};

}  // namespace

std::unique_ptr<Recipe> embedding_recipe(std::optional<config::Source::Format> format) {
  return std::make_unique<Embedding>("embed", format);
}

}  // namespace snug
