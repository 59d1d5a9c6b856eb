// What a transformer's output folder holds beside its weights, so that Transformers and PEFT load
// it.
module;
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

export module snug.snapshots:model_folder;

import snug.config;
import snug.executor;
import snug.tokenizer;
import snug.weights;

export namespace snug {

/// What an output takes over from its base, by the names within it. Files are held open, so the
/// base may move or go while the run lasts.
struct BaseFiles {
  std::map<std::filesystem::path, File> copied;
  std::map<std::string, std::string> rewritten;
};
/// For a transformer's run; see `rewritten_files`.
BaseFiles open_base_files(const config::Run& run, const data::Tokenizer* tokenizer,
                          std::optional<config::PromptLayout> layout);

/// Those files in the folder that `complete_model_folder` may have written.
std::vector<std::filesystem::path> companion_files(const std::filesystem::path& folder);

/// How much larger the weights get as adapters are merged into those that are narrow.
Bytes widened_by_merging(const Graph& graph);

/// The two files that PEFT loads, for a model that has LoRA.
void write_adapter(const std::filesystem::path& folder, const config::Model& described,
                   const Graph& graph, const Executor& executor);

/// Writes the config, the tokenizer and any adapter. Returns the weights with that merged in.
std::vector<data::NamedTensor> complete_model_folder(const std::filesystem::path& folder,
                                                     const config::Model& described,
                                                     const BaseFiles& base, const Graph& graph,
                                                     const Executor& executor);

}  // namespace snug
