module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <variant>
#include <vector>

module snug.snapshots;

import snug.models;

namespace snug {
namespace {

namespace fs = std::filesystem;

constexpr const char* generation_config = "generation_config.json";
// Whatever Transformers reads for a tokenizer, its templates, images, or generation.
constexpr std::array copied_files{"tokenizer.json",
                                  "tokenizer.*.json",
                                  "tokenizer_config.json",
                                  "special_tokens_map.json",
                                  "added_tokens.json",
                                  "vocab.json",
                                  "vocab.txt",
                                  "merges.txt",
                                  "tokenizer.model",
                                  "tokenizer.model.v?",
                                  "spiece.model",
                                  "tekken.json",
                                  "chat_template.jinja",
                                  "chat_template.json",
                                  "additional_chat_templates/*.jinja",
                                  "preprocessor_config.json",
                                  "processor_config.json",
                                  generation_config};
// Those that only an embedding model gets.
constexpr std::array pooling_files{"modules.json", "1_Pooling/config.json",
                                   "sentence_bert_config.json",
                                   "config_sentence_transformers.json"};
// In a folder of their own: Transformers takes any folder with these for an adapter's.
constexpr const char* adapter_folder = "adapter";
constexpr const char* adapter_config = "adapter_config.json";
constexpr const char* adapter_weights = "adapter_model.safetensors";

/// By their names within the folder.
std::vector<fs::path> copied_files_in(const fs::path& folder) {
  std::vector<fs::path> names;
  std::error_code absent;
  for (const fs::path place : {"", "additional_chat_templates"})
    for (const fs::directory_entry& entry : fs::directory_iterator(folder / place, absent)) {
      const fs::path name = place / entry.path().filename();
      const auto matches = [&](const char* pattern) {
        return matches_glob(pattern, name.native());
      };
      if (entry.is_regular_file(absent) && std::ranges::any_of(copied_files, matches))
        names.push_back(name);
    }
  return names;
}

void copy_whole(const File& source, const fs::path& to) {
  File::create_folder(to.parent_path());
  File::replace(to, [&](File& copy) {
    source.read_all([&](std::span<const std::byte> part) { copy.append(part); });
  });
}

void write_whole(const fs::path& path, const std::string& text) {
  File::create_folder(path.parent_path());
  File::replace(path, [&](File& file) { file.append(text); });
}

std::map<std::string, TensorId> ids_by_name(const Graph& graph) {
  std::map<std::string, TensorId> ids;
  for (const TensorId id : graph.persistent_tensors()) ids[graph.tensors()[id].name] = id;
  return ids;
}

std::string layer_of(const std::string& weight) {
  return weight.substr(0, weight.rfind(".weight"));
}

bool is_adapter(const data::NamedTensor& tensor) { return nn::is_adapter(tensor.name); }

struct Adapted {
  TensorId weight;
  TensorId down;  ///< [rank, in]
  TensorId up;    ///< [out, rank]
  nn::Lora::Size size;
};

std::vector<float> values_of(const Executor& executor, TensorId id) {
  std::vector<float> values(executor.view(id).elements());
  executor.read(id, [&](Index first, const TensorView& piece) {
    decode(piece, 0, std::span(values).subspan(first, piece.elements()));
  });
  return values;
}

std::vector<float> transposed(const std::vector<float>& matrix, Index rows) {
  const Index columns = std::ssize(matrix) / rows;
  std::vector<float> result(matrix.size());
  for (Index at = 0; at < std::ssize(matrix); ++at)
    result[at % columns * rows + at / columns] = matrix[at];
  return result;
}

void write_merged(const Adapted& layer, const config::Transformer& model, const Graph& graph,
                  const Executor& executor, const data::ByteSink& put) {
  const Index rank = layer.size.rank;
  data::LowRank change{rank, model.lora->scale(layer.size), values_of(executor, layer.up),
                       values_of(executor, layer.down)};
  if (model.fan_in_fan_out) {
    change.left = transposed(change.left, std::ssize(change.left) / rank);
    change.right = transposed(change.right, rank);
    std::swap(change.left, change.right);
  }
  std::array<float, 8192> buffer;
  read_original(graph, executor, layer.weight, [&](Index first, const TensorView& piece) {
    for (Index at = 0; at < piece.elements(); at += std::ssize(buffer)) {
      const auto merged =
          std::span(buffer).first(std::min(std::ssize(buffer), piece.elements() - at));
      decode(piece, at, merged);
      change.add_to(first + at, merged);
      put(std::as_bytes(merged));
    }
  });
}

}  // namespace

BaseFiles open_base_files(const config::Run& run, const data::Tokenizer* tokenizer,
                          std::optional<config::PromptLayout> layout) {
  const auto& model = std::get<config::Transformer>(run.model.family);
  BaseFiles files{.rewritten = rewritten_files(model, tokenizer, !run.model.weights, layout)};
  // The tokenizer may lie beside the weights, where those have a folder of their own.
  for (const auto& folder :
       {model.folder,
        model.tokenizer ? std::optional(model.tokenizer->parent_path()) : std::nullopt})
    for (const fs::path& name : folder ? copied_files_in(*folder) : std::vector<fs::path>())
      if (!files.rewritten.contains(name) && (folder == model.folder || name != generation_config))
        files.copied.try_emplace(name, File::open(*folder / name));
  return files;
}

std::vector<fs::path> companion_files(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::path& file : {folder / "config.json", folder / adapter_folder / adapter_config,
                               folder / adapter_folder / adapter_weights})
    if (fs::exists(file, absent)) files.push_back(file);
  for (const char* name : pooling_files)
    if (fs::exists(folder / name, absent)) files.push_back(folder / name);
  for (const fs::path& name : copied_files_in(folder)) files.push_back(folder / name);
  return files;
}

Bytes widened_by_merging(const Graph& graph) {
  const std::map<std::string, TensorId> ids = ids_by_name(graph);
  Bytes bytes = 0;
  for (const auto& [name, id] : ids)
    if (const Graph::Tensor& weight = graph.tensors()[id];
        ids.contains(layer_of(name) + std::string(nn::lora_down)))
      bytes += weight.type.shape.elements() * (size_of(DType::F32) - size_of(weight.saved_dtype()));
  return bytes;
}

void write_adapter(const fs::path& folder, const config::Model& described, const Graph& graph,
                   const Executor& executor) {
  const config::Transformer& model = *described.transformer();
  std::vector<data::NamedTensor> tensors = tensors_to_save(graph, executor, Contents::Weights);
  std::vector<data::NamedTensor> whole;
  for (const auto& [name, weight] : model.adapter.whole_weights)
    whole.emplace_back(*std::ranges::find(tensors, weight, &data::NamedTensor::name)).name = name;
  std::erase_if(tensors, std::not_fn(is_adapter));
  for (data::NamedTensor& tensor : tensors) tensor.name.insert(0, nn::peft_prefix);
  tensors.insert(tensors.end(), whole.begin(), whole.end());
  File::create_folder(folder);
  data::write_safetensors(folder / adapter_weights, std::move(tensors),
                          schema_metadata(described.schema));
  write_whole(folder / adapter_config, model.adapter.config + "\n");
}

std::vector<data::NamedTensor> complete_model_folder(const fs::path& folder,
                                                     const config::Model& described,
                                                     const BaseFiles& base, const Graph& graph,
                                                     const Executor& executor) {
  const config::Transformer& model = *described.transformer();
  for (const auto& [name, text] : base.rewritten) write_whole(folder / name, text);
  for (const auto& [name, file] : base.copied) copy_whole(file, folder / name);
  if (model.lora) write_adapter(folder / adapter_folder, described, graph, executor);
  std::vector<data::NamedTensor> tensors = tensors_to_save(graph, executor, Contents::Weights);
  std::erase_if(tensors, is_adapter);
  std::map<std::string, TensorId> ids = ids_by_name(graph);
  for (data::NamedTensor& tensor : tensors) {
    const std::string layer = layer_of(tensor.name);
    if (const auto down = ids.find(layer + std::string(nn::lora_down)); down != ids.end()) {
      const Adapted adapted{ids[tensor.name], down->second, ids[layer + std::string(nn::lora_up)],
                            model.lora->layers.at(layer)};
      tensor.dtype = DType::F32;
      tensor.write = [adapted, &model, &graph, &executor](const data::ByteSink& put) {
        write_merged(adapted, model, graph, executor, put);
      };
    }
  }
  return tensors;
}

}  // namespace snug
