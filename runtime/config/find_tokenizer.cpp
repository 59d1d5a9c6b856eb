// Whether a model's tokens are bytes or a tokenizer's. Bytes are never a guess: trained weights
// would take them for other tokens, and give nonsense without a word.
module;
#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

module snug.config;

import snug.textio;

namespace snug::config {
namespace {

bool has_tokenizer(const Path& folder) {
  return std::ranges::any_of(std::array{"tokenizer.json", "tokenizer_config.json",
                                        "tokenizer.model", "vocab.json", "vocab.txt"},
                             [&](const char* name) { return has_file(folder, name); });
}

/// The model folder of a weights file, of a snapshot, or of itself.
Path folder_of(const Path& weights) {
  std::error_code absent;
  if (std::filesystem::is_directory(weights, absent)) return weights;
  const Path parent = weights.parent_path();
  return parent.filename() == "snapshots" ? parent.parent_path() : parent;
}

bool trained_on_bytes(const Path& folder) {
  const auto config = read_model_file(folder, "config.json");
  if (!config) return false;
  if (config->has(nn::tokenizer_key)) return (*config)[nn::tokenizer_key].is("bytes");
  // Outputs from before that mark took bytes if they had no tokenizer. They are known by a
  // config.json on one line without spaces, as neither Transformers nor today's Snug writes it.
  const std::string text = read_text(folder / "config.json", largest_model_file);
  const bool compact = text.starts_with("{\"") && text.find_first_of("\r\n") + 2 >= text.size() &&
                       text.find("\": ") == std::string::npos && config->has("eos_token_id");
  return compact && !has_tokenizer(folder) &&
         (!config->has("transformers_version") || has_file(folder, "metrics.jsonl"));
}

}  // namespace

std::optional<Path> find_tokenizer(const std::optional<Path>& path,
                                   const std::optional<Path>& weights,
                                   const json::LazyObject& config, Index vocabulary) {
  if (const Field mark = config[nn::tokenizer_key]) {
    mark.choice({"bytes"});
    return std::nullopt;
  }
  if (path && has_tokenizer(*path)) return *path / "tokenizer.json";
  if (!path && !weights) return std::nullopt;

  const Path folder = weights ? folder_of(*weights) : *path;
  // No BPE fits in 256 ids, so such a config describes bytes, wherever its weights were kept.
  const bool describes_bytes = !path && vocabulary <= 256 && !has_tokenizer(folder);
  if (describes_bytes || trained_on_bytes(folder)) return std::nullopt;
  return folder / "tokenizer.json";
}

}  // namespace snug::config
