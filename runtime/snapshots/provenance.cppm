// What a file of weights says of their past.
module;
#include <charconv>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <system_error>

export module snug.snapshots:provenance;

import snug.config;
import snug.tables;
import snug.weights;

export namespace snug {

/// What a file tells of its weights' past.
struct Provenance {
  bool is_random = true;  ///< there is no file
  std::optional<Index> step;
  std::optional<data::Preparation> preparation;  ///< if they learned from a table
  std::optional<data::Lineage> lineage;
  config::Settings settings;  ///< with the layers as one checksum
};

/// Throws InputError, naming `file`, if it is damaged or does not suit samples of that format.
Provenance provenance_in(const data::Metadata& metadata, const data::SampleFormat& format,
                         const std::filesystem::path& file);

std::optional<data::Lineage> lineage_in(const data::Metadata& metadata,
                                        const std::filesystem::path& file);

/// The value of a setting, or of an entry of metadata, if it is there and is a number.
template <class Number>
std::optional<Number> number_in(const std::map<std::string, std::string>& entries,
                                const std::string& key) {
  const auto found = entries.find(key);
  if (found == entries.end()) return std::nullopt;
  const char* const end = found->second.data() + found->second.size();
  Number number{};
  const auto [stop, error] = std::from_chars(found->second.data(), end, number);
  return error == std::errc{} && stop == end ? std::optional(number) : std::nullopt;
}

/// What goes into a file of weights beside its tensors.
data::Metadata metadata_for(const Provenance& provenance);
data::Metadata schema_metadata(const config::Schema& schema);
std::optional<Index> step_of(const data::Metadata& metadata);

/// Adds a language model's `data.chat`, and what any other has taken from its data.
void record_encoding(data::Metadata& metadata, const config::Run& run);
/// The latter, if these weights tell.
std::optional<config::Schema> learned_schema(const std::filesystem::path& weights);
/// How these weights were given their prompts, if they or their folder tell.
std::optional<config::PromptLayout> learned_layout(const std::filesystem::path& weights);
/// Has rows encoded as they were for these weights, where the run leaves that open: without the
/// template if they had none, as before there was a `data.chat`, and with the same date.
void keep_trained_chat(config::Data& keys, const std::filesystem::path& weights);

/// Those that change what weights compute, and that their shapes do not tell.
config::Settings inference_settings(const config::Run& run);
/// Throws InputError if the run would use the weights of `file` under other such settings than they
/// were trained with. It may do so with those that it starts from.
void require_as_trained(const config::Run& run, const std::optional<std::filesystem::path>& file,
                        const Provenance& provenance);

/// Throws InputError if a snapshot's adapters would act at another strength than they were trained.
void require_same_adapters(const config::Model& model, const Provenance& provenance);

}  // namespace snug
