// What a transformer's output folder holds beside its weights, so that Transformers and PEFT load
// it.
module;
#include <filesystem>
#include <map>
#include <string>
#include <vector>

module snug.trainer:model_folder;

import snug.config;
import snug.data;
import snug.executor;
import snug.memory;

namespace snug {

/// The files that an output copies from its base, by their names within it. They are held open, so
/// the base may move or go while the run lasts.
using BaseFiles = std::map<std::filesystem::path, File>;
BaseFiles open_base_files(const config::Transformer& model);

/// Those files in the folder that `complete_model_folder` may have written.
std::vector<std::filesystem::path> companion_files(const std::filesystem::path& folder);

/// How much larger the weights get as adapters are merged into those that are BF16.
Bytes widened_by_merging(const Graph& graph);

/// Writes the config, the tokenizer and any adapter. Returns the weights with that merged in.
std::vector<data::NamedTensor> complete_model_folder(const std::filesystem::path& folder,
                                                     const config::Transformer& model,
                                                     const BaseFiles& base, const Graph& graph,
                                                     const Executor& executor);

}  // namespace snug
