module;
#include <charconv>
#include <filesystem>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <system_error>
#include <variant>

module snug.trainer;

import snug.config;
import snug.data;

namespace snug {
namespace {

constexpr const char* step_key = "snug.step";
constexpr const char* preparation_key = "snug.table";
constexpr const char* lineage_key = "snug.data";

}  // namespace

Provenance provenance_in(const data::Metadata& metadata, const data::SampleFormat& format,
                         const std::filesystem::path& file) {
  Provenance provenance{.is_random = false,
                        .step = step_of(metadata),
                        .lineage = lineage_in(metadata, file),
                        .settings = settings_in(metadata)};
  std::erase_if(provenance.settings,
                [](const auto& setting) { return setting.first.starts_with("model.layers"); });
  try {
    if (metadata.contains(preparation_key))
      provenance.preparation = data::parse_preparation(metadata.at(preparation_key), format);
  } catch (const InputError& error) {
    throw InputError(file.string() + " has saved columns and labels that " + error.what());
  }
  return provenance;
}

std::optional<data::Lineage> lineage_in(const data::Metadata& metadata,
                                        const std::filesystem::path& file) try {
  if (!metadata.contains(lineage_key)) return std::nullopt;
  return data::parse_lineage(metadata.at(lineage_key));
} catch (const InputError& error) {
  throw InputError(file.string() + ": " + error.what());
}

data::Metadata metadata_for(const Provenance& provenance) {
  data::Metadata metadata;
  if (provenance.step) metadata[step_key] = std::to_string(*provenance.step);
  if (provenance.preparation) metadata[preparation_key] = to_json(*provenance.preparation);
  if (provenance.lineage) metadata[lineage_key] = to_json(*provenance.lineage);
  return metadata;
}

std::optional<Index> step_of(const data::Metadata& metadata) {
  return number_in<Index>(metadata, step_key);
}

void require_same_adapters(const config::Model& model, const Provenance& provenance) {
  const auto* transformer = std::get_if<config::Transformer>(&model.family);
  const auto alpha = number_in<double>(provenance.settings, "model.lora.alpha");
  if (transformer != nullptr && transformer->lora && alpha && *alpha != transformer->lora->alpha)
    throw InputError(std::format(
        "model.lora.alpha is {}, but the snapshot's adapters were trained with {}; change it back",
        transformer->lora->alpha, *alpha));
}

}  // namespace snug
