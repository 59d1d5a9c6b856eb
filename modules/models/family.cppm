// What defines a family of transformers. To add one, write a file in families/ and add it to the
// list in transformer.cpp.
module;
#include <format>
#include <map>
#include <optional>
#include <string>
#include <vector>

module snug.models:family;

import snug.json;
import snug.models;

namespace snug::nn {

/// Adds a transformer's weights and layers to a graph. Names leave out the family's prefix.
class Decoder {
 public:
  Decoder(Graph& target, Mode mode, const Transformer& described, std::optional<Index> cache)
      : graph(target), model(described), mode_(mode), cache_(cache) {
    if (model.lora) adapters.emplace(graph, mode, *model.lora);
  }

  ops::Samples samples() const {
    return cache_ ? ops::Samples::NextTokens : ops::Samples::Sequences;
  }
  Init normal(float factor = 1) const { return {Init::Law::Normal, model.init_deviation * factor}; }

  TensorId parameter(const std::string& name, const Shape& shape, Init init);
  std::vector<TensorId> token_table();
  /// The token table again, if the two are tied.
  std::vector<TensorId> head_table();

  /// With an adapter beside it, if LoRA targets it.
  TensorId linear(const std::string& name, TensorId x, Index out, bool bias, Init init);
  TensorId attention(const std::string& name, TensorId qkv);
  TensorId dropout(TensorId x, float probability);

  Graph& graph;
  const Transformer& model;
  std::optional<Adapters> adapters;
  Index block = 0;  ///< the one that is being added

 private:
  Mode mode_;
  std::optional<Index> cache_;
};

inline constexpr Index most_blocks = 1000;
inline constexpr Index most_width = 1 << 26;  ///< and most of a transformer's other sizes

struct SizeOptions {
  Index most = most_width;
  const char* alias = nullptr;  ///< another name, which wins, but which only a folder may use
};

/// Reads a config.json. A run may set any key that a family asks for, and snapshots record each
/// one that is read with a default.
class ConfigReader {
 public:
  explicit ConfigReader(json::LazyObject& file) : file_(file) {}

  Index size(const char* key, Index otherwise, const SizeOptions& options = {});
  float epsilon(const char* key, float otherwise);
  float probability(const char* key, float otherwise);
  bool flag(const char* key, bool otherwise);
  /// Null is none, and `absent` stands for a key that the file lacks.
  std::optional<Index> size_or_none(const char* key, std::optional<Index> absent);
  /// A list with an item for each block, or no items if it is null or absent.
  std::vector<json::Field> per_block(const char* key, Index blocks);
  kernels::Activation activation(const char* key, const char* otherwise);

  json::Field operator[](const std::string& key);
  bool has(const std::string& key) const { return file_.has(key); }
  /// For the output folder's copy of the file.
  void set_null(const std::string& key);
  void erase(const std::string& key) { file_.erase(key); }
  void refuse_if_true(const char* key);
  /// For keys that real files have, and that are of no consequence.
  void ignore(const std::vector<std::string>& unused);

  template <class T>
  T record(const std::string& key, T value) {
    settings["model.config." + key] = std::format("{}", value);
    return value;
  }

  std::vector<std::string> keys;
  Settings settings;

 private:
  json::LazyObject& file_;
};

struct Family {
  std::string model_type;
  /// With the defaults of Transformers. It must accept an empty file.
  Transformer (*read)(ConfigReader& config);
  TensorId (*embed)(Decoder& decoder, TensorId tokens);
  TensorId (*block)(Decoder& decoder, const std::string& name, TensorId x);
  TensorId (*norm)(Decoder& decoder, const std::string& name, TensorId x);

  /// Where a run's `own` keys would be hidden by others of the folder's `base`, makes `config` say
  /// what the run means. May be null.
  void (*settle)(const json::LazyObject& base, const json::Field& own, json::LazyObject& config);

  std::string prefix;  ///< of the names of all weights but the head's
  std::string token_table;
  std::string blocks;
  std::string final_norm;
  std::vector<std::string> derived_buffers;  ///< the ends of their names
  std::vector<std::string> lora_targets;     ///< PEFT's default, where it has one
};

}  // namespace snug::nn
