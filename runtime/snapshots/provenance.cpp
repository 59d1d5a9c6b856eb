module;
#include <algorithm>
#include <array>
#include <filesystem>
#include <format>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>

module snug.snapshots;

import snug.streams;

namespace snug {
namespace {

constexpr const char* step_key = "snug.step";
constexpr const char* preparation_key = "snug.table";
constexpr const char* lineage_key = "snug.data";
constexpr const char* chat_key = "snug.chat";
constexpr const char* schema_key = "snug.schema";
constexpr const char* layers_key = "model.layers";
constexpr const char* end_tokens_key = "model.config.eos_token_id";

/// A model may have many thousands of layers. Rates of dropout do not count.
void fold_layers(config::Settings& settings) {
  data::Checksum checksum;
  const auto count = std::erase_if(settings, [&](const auto& setting) {
    const auto& [key, layer] = setting;
    if (!key.starts_with("model.layers.")) return false;
    const std::string line = key + layer.substr(0, layer.find(" p="));
    checksum.add(std::as_bytes(std::span(line)));
    return true;
  });
  if (count > 0) settings[layers_key] = checksum.text();
}

config::Settings with_end_tokens(config::Settings settings, const config::Run& run) {
  if (const auto* model = std::get_if<config::Transformer>(&run.model.family)) {
    std::string list;
    for (const Index id : model->end_tokens) list += (list.empty() ? "" : " ") + std::to_string(id);
    settings[end_tokens_key] = list;
  }
  return settings;
}

/// The `data.chat` that they were trained with. None for `auto`, and for weights from elsewhere.
std::optional<bool> chat_setting_in(const data::Metadata& metadata,
                                    const std::filesystem::path& weights) {
  if (const auto setting = metadata.find(chat_key); setting != metadata.end())
    return setting->second == "auto" ? std::nullopt : std::optional(setting->second == "true");
  // The first release had no templates, and told the update only in its snapshots.
  if (step_of(metadata) || !snapshot_files(folder_of(weights)).empty()) return false;
  return std::nullopt;
}

}  // namespace

Provenance provenance_in(const data::Metadata& metadata, const data::SampleFormat& format,
                         const std::filesystem::path& file) {
  Provenance provenance{.is_random = false,
                        .step = step_of(metadata),
                        .lineage = lineage_in(metadata, file),
                        .settings = settings_in(metadata)};
  fold_layers(provenance.settings);
  try {
    if (metadata.contains(preparation_key))
      provenance.preparation = data::parse_preparation(metadata.at(preparation_key), format);
  } catch (const InputError& error) {
    throw InputError(file.string() + " has saved columns and labels that " + error.what());
  }
  return provenance;
}

std::optional<data::Lineage> lineage_in(const data::Metadata& metadata,
                                        const std::filesystem::path& file) {
  if (!metadata.contains(lineage_key)) return std::nullopt;
  return in_context(file.string(), [&] { return data::parse_lineage(metadata.at(lineage_key)); });
}

data::Metadata metadata_for(const Provenance& provenance) {
  data::Metadata metadata;
  if (provenance.step) metadata[step_key] = std::to_string(*provenance.step);
  if (provenance.preparation) metadata[preparation_key] = to_json(*provenance.preparation);
  if (provenance.lineage) metadata[lineage_key] = to_json(*provenance.lineage);
  return metadata;
}

data::Metadata schema_metadata(const config::Schema& schema) {
  if (schema == config::Schema{}) return {};
  return {{schema_key, to_json(schema)}};
}

std::optional<Index> step_of(const data::Metadata& metadata) {
  return number_in<Index>(metadata, step_key);
}

void record_encoding(data::Metadata& metadata, const config::Run& run) {
  if (run.model.has_task(config::ModelTask::Language))
    metadata[chat_key] = run.data.chat ? std::format("{}", *run.data.chat) : "auto";
  metadata.merge(schema_metadata(run.model.schema));
}

std::optional<config::Schema> learned_schema(const std::filesystem::path& weights) {
  const data::Metadata metadata = data::open_weights(weights).metadata;
  if (!metadata.contains(schema_key)) return std::nullopt;
  return in_context(weights.string() + ": " + schema_key,
                    [&] { return config::parse_schema(metadata.at(schema_key)); });
}

std::optional<config::PromptLayout> learned_layout(const std::filesystem::path& weights) {
  if (const auto record = config::recorded_layout(folder_of(weights))) return record;
  const std::optional<bool> chat = chat_setting_in(data::open_weights(weights).metadata, weights);
  if (!chat) return std::nullopt;
  return *chat ? config::PromptLayout::Template : config::PromptLayout::Plain;
}

void keep_trained_chat(config::Data& keys, const std::filesystem::path& weights) {
  if (!keys.source.has_rows() && !(keys.validation && keys.validation->has_rows())) return;
  const data::Metadata metadata = data::open_weights(weights).metadata;
  if (!keys.chat && chat_setting_in(metadata, weights) == false) keys.chat = false;
  if (const auto lineage = lineage_in(metadata, weights)) keys.chat_time = lineage->chat_time;
}

config::Settings inference_settings(const config::Run& run) {
  constexpr std::array keys{layers_key,
                            "data.scale",
                            "model.task",
                            "model.pooling",
                            "model.config.n_head",
                            "model.config.n_heads",
                            "model.config.layer_norm_eps",
                            "model.config.num_attention_heads",
                            "model.config.activation_function",
                            "model.config.hidden_act",
                            "model.config.layer_norm_epsilon",
                            "model.config.rms_norm_eps",
                            "model.config.scale_attn_weights",
                            "model.config.rope_parameters"};
  config::Settings settings = config::settings_of(run);
  fold_layers(settings);
  std::erase_if(settings,
                [&](const auto& setting) { return std::ranges::count(keys, setting.first) == 0; });
  const auto* model = std::get_if<config::Transformer>(&run.model.family);
  return model && model->own_end_tokens ? with_end_tokens(settings, run) : settings;
}

void require_as_trained(const config::Run& run, const std::optional<std::filesystem::path>& file,
                        const Provenance& provenance) {
  require_same_adapters(run.model, provenance);
  if (file == run.model.weights) return;
  for (const auto& [key, now] : with_end_tokens(inference_settings(run), run)) {
    const auto then = provenance.settings.find(key);
    if (then == provenance.settings.end() || then->second == now) continue;
    const bool is_legible = key != layers_key && !key.ends_with("rope_parameters");
    throw InputError(std::format(
        "the weights were trained with another {}{}; change it back, or to mean this, give them as "
        "model.weights with output.dir false",
        key, is_legible ? std::format(R"(: "{}", not "{}")", then->second, now) : ""));
  }
}

void require_same_adapters(const config::Model& model, const Provenance& provenance) {
  const auto* transformer = std::get_if<config::Transformer>(&model.family);
  const auto alpha = number_in<double>(provenance.settings, "model.lora.alpha");
  if (transformer == nullptr || !transformer->lora || !alpha) return;
  if (const double now = transformer->lora->usual.alpha; now != *alpha)
    throw InputError(std::format(
        "model.lora.alpha is {}, but the snapshot's adapters were trained with {}; change it back",
        now, *alpha));
  for (const config::Difference& each :
       config::differences(provenance.settings, transformer->settings))
    if (each.key == "model.lora.scaling")
      throw InputError(
          "the snapshot's adapters were trained with another use_rslora, rank_pattern or "
          "alpha_pattern; change model.lora.path back");
}

}  // namespace snug
