module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <format>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

module snug.tune;

import snug.hub;
import snug.models;
import :choices;
import :draft;
import :pretrained;

namespace snug {
namespace {

std::string norms_and_biases(config::Transformer model) {
  model.lora.reset();
  const nn::Outline outline = nn::outline_of(model);
  std::string list;
  for (const char* pattern : {"*.bias", "*norm.weight", "*.ln_?.weight", "*LayerNorm.weight",
                              "*.layernorm_*.weight", "*.normalization.weight"})
    if (std::ranges::any_of(std::views::keys(outline.weights),
                            [&](const std::string& name) { return matches_glob(pattern, name); }))
      list += std::format(R"({}"{}")", list.empty() ? "" : ",", pattern);
  return '[' + list + ']';
}

}  // namespace

std::string first_few(const std::vector<std::string>& names) {
  constexpr std::size_t most = 5;
  std::string list;
  for (const std::string& name : names | std::views::take(most))
    list += std::format(R"({}"{}")", list.empty() ? "" : ", ", name);
  return names.size() > most ? list + ", ..." : list;
}

std::vector<std::string> Pretrained::settings(const TuneOptions& options) const {
  const hub::Location model = hub::locate(options.model, {}, hub::Part::Description);
  std::vector<std::string> settings{"model.type=transformer",
                                    model.name ? std::format(R"(model.path="{}")", *model.name)
                                               : config::path_setting("model.path", model.path)};
  if (task_) settings.push_back(std::format("model.task={}", task_));
  if (format_) settings.push_back("data.format=" + config::name_of(*format_));
  if (options.full) settings.emplace_back("model.lora=null");
  return settings;
}

void Pretrained::choose_model(Draft& draft) {
  draft.set_default("precision", R"("auto")");
  if (draft.is_given("model.lora.path")) return;
  draft.set_default("model.lora.rank", "16");
  draft.set_default("model.lora.alpha", "32");
  draft.set_default("model.lora.targets", R"("all-linear")");
}

Inspection Pretrained::choose_sequence(Draft& draft, Index usual_length) {
  config::Run run = provisional(draft);
  if (!draft.is_given("data.truncate")) run.data.source.truncate = true;
  Inspection data = inspect_quietly(run);
  // The longest row sets the memory for all.
  const Index sequence =
      std::min(run.model.transformer()->longest_text, std::max(usual_length, data.percentile_99));
  if (!run.data.source.truncate ||
      (data.longest <= sequence && data.truncated + data.left_out == 0))
    return data;
  draft.set_default("data.sequence", std::to_string(sequence));
  draft.set_default("data.truncate", "true");
  return inspect_quietly(provisional(draft));
}

void Pretrained::choose_rate(Draft& draft, double factor) {
  const config::Transformer model = *provisional(draft).model.transformer();
  const Index width =
      model.residual_blocks.empty() ? model.width : model.residual_blocks.back().channels;
  choose_optimizer(
      draft, factor * (model.lora ? 4e-4 : 4e-5) * std::sqrt(2048 / static_cast<double>(width)));
  draft.set_default("optimizer.no_decay", norms_and_biases(model));
}

}  // namespace snug
