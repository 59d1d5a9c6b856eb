// The JSON files of a model folder, and what the output folder gets in their place.
module;
#include <filesystem>
#include <optional>
#include <string>

module snug.config:model_files;

import snug.config;
import :field;
import :json;

namespace snug::config {

/// The key of config.json that is "bytes" for a model whose tokens are bytes.
inline constexpr const char* tokenizer_key = "snug_tokenizer";

bool has_file(const Path& folder, const char* name);

/// Empty if the folder has no such file. An InputError names the file.
std::optional<Json> read_model_file(const Path& folder, const char* name);

/// The tokenizer.json that text needs, whether or not it exists; none if tokens are bytes.
std::optional<Path> find_tokenizer(const Field& model, const Field& config, Index vocabulary);

/// Fills `model.rewritten`. `config` is the folder's, with the run's `own` keys.
void describe_output(Json config, const Json& own, Transformer& model);

}  // namespace snug::config
