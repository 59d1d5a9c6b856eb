// The layout of huggingface_hub's cache. A file's link appears only once the file is whole.
module;
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

module snug.hub;

import snug.json;
import snug.textio;
import snug.weights;

namespace snug::hub {
namespace {

namespace fs = std::filesystem;

bool is_there(const fs::path& path) {
  std::error_code absent;
  return fs::exists(path, absent);
}

fs::path cache_folder() {
  const std::string home = environment_variable("HOME");
  for (const auto& [variable, below] : {std::pair{"HF_HUB_CACHE", ""},
                                        {"HUGGINGFACE_HUB_CACHE", ""},
                                        {"HF_HOME", "/hub"},
                                        {"XDG_CACHE_HOME", "/huggingface/hub"},
                                        {"HOME", "/.cache/huggingface/hub"}}) {
    std::string folder = environment_variable(variable);
    if (folder == "~" || folder.starts_with("~/")) folder.replace(0, 1, home);
    if (!folder.empty()) return fs::absolute(folder + below);
  }
  throw InputError("there is no cache to look in; set HF_HOME");
}

/// None if it is absent or damaged.
std::optional<json::LazyObject> object_in(const fs::path& file) try {
  return json::LazyObject(read_text(file, json::largest_document));
} catch (const InputError&) {
  return std::nullopt;
}

/// The names of all the repository's files, which the tool keeps when it has listed them.
std::optional<std::vector<std::string>> listing_in(const fs::path& file) try {
  const auto listing = object_in(file);
  if (!listing || !(*listing)["files"]) return std::nullopt;
  return (*listing)["files"].keys();
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace

std::string environment_variable(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the environment is written before any thread starts.
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Repository::Repository(std::string name) : name_(std::move(name)), cache_(cache_folder()) {
  std::string flat = name_;
  if (const auto slash = flat.find('/'); slash != std::string::npos) flat.replace(slash, 1, "--");
  folder_ = cache_ / ("models--" + flat);
}

std::optional<fs::path> Repository::snapshot() const {
  constexpr int longest_commit = 128;
  std::string commit;
  std::ifstream reference(folder_ / "refs" / "main");
  reference.width(longest_commit);
  reference >> commit;
  if (commit.empty() || commit.find_first_of("./") != std::string::npos) return std::nullopt;
  fs::path folder = folder_ / "snapshots" / commit;
  return is_there(folder) ? std::optional(std::move(folder)) : std::nullopt;
}

bool Repository::has(const std::string& file) const {
  const std::optional<fs::path> folder = snapshot();
  return folder && is_there(*folder / file);
}

std::vector<std::string> Repository::missing_weights() const {
  if (has(whole_weights) || !has(weights_index)) return {whole_weights};
  return data::shard_files(*snapshot() / weights_index);
}

std::vector<std::string> Repository::possible(std::vector<std::string> files) const {
  const std::optional<fs::path> folder = snapshot();
  if (!folder) return files;
  const std::string commit = folder->filename();
  const auto listed = listing_in(folder_ / "trees" / (commit + ".json"));
  std::erase_if(files, [&](const std::string& file) {
    return listed ? std::ranges::count(*listed, file) == 0
                  : is_there(folder_ / ".no_exist" / commit / file);
  });
  return files;
}

std::vector<std::string> Repository::missing_tokenizer() const {
  const std::string tokenizer = "tokenizer.json";
  const std::optional<fs::path> folder = snapshot();
  if (!folder) return {tokenizer};
  // Those that Transformers fetches too, and whose absence would change a result unnoticed.
  if (listing_in(folder_ / "trees" / (folder->filename().string() + ".json")))
    return possible({possible({tokenizer}).empty() ? "vocab.txt" : tokenizer,
                     "tokenizer_config.json", "chat_template.jinja", "special_tokens_map.json",
                     "generation_config.json"});
  const auto config = object_in(*folder / "config.json");
  if (config && config->has("snug_tokenizer")) return {};
  return possible({tokenizer});
}

std::vector<std::string> Repository::missing(Part part) const {
  std::vector<std::string> files;
  if (part == Part::Adapter)
    files = {"adapter_config.json", adapter_weights};
  else if (part == Part::Pooling)
    files = possible({"modules.json", "1_Pooling/config.json", "sentence_bert_config.json",
                      "config_sentence_transformers.json"});
  else if (part == Part::Preprocessor)
    files = possible({"preprocessor_config.json"});
  else
    files = part == Part::Weights ? missing_weights() : missing_tokenizer();
  if (part == Part::Description) files.insert(files.begin(), "config.json");
  std::erase_if(files, [&](const std::string& file) { return has(file); });
  return files;
}

}  // namespace snug::hub
