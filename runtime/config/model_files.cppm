// The JSON files of a model folder, and what the output folder gets in their place.
module;
#include <filesystem>
#include <optional>
#include <string>

module snug.config:model_files;

import snug.config;
import snug.json;

namespace snug::config {

inline constexpr Bytes largest_model_file = 16 * mib;

bool has_file(const Path& folder, const char* name);

/// Empty if the folder has no such file. An InputError names the file.
std::optional<json::LazyObject> read_model_file(const Path& folder, const char* name);

/// The tokenizer.json that text needs, whether or not it exists; none if tokens are bytes.
std::optional<Path> find_tokenizer(const json::Field& model, const json::LazyObject& config,
                                   Index vocabulary);

/// Fills `model.rewritten`. `config` is the folder's, with the run's `own` keys.
void describe_output(json::LazyObject config, const json::Field& own, Transformer& model);

}  // namespace snug::config
