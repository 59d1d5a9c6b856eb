// What defines a family of transformers, and the parts that families share. To add one, write a
// file in families/ and add it to the list in transformer.cpp.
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
  kernels::Activation activation(const char* key, const char* otherwise);

  json::Field operator[](const std::string& key);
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

  std::string prefix;  ///< of the names of all weights but the head's
  std::string token_table;
  std::string blocks;
  std::string final_norm;
  std::vector<std::string> derived_buffers;  ///< the ends of their names
  std::vector<std::string> lora_targets;     ///< PEFT's default
};

/// Those of the rotary embedding, for a model whose other sizes are known.
std::vector<float> read_frequencies(ConfigReader& config, const Transformer& model);
/// Transformers has three keys for RoPE, of which one may hide another. Makes those in `config`
/// agree on the run's `own` settings, and for the rest on those of the folder's `base`.
void settle_rope(const json::LazyObject& base, const json::Field& own, json::LazyObject& config);

/// A family that is Llama with changes starts from a copy of this one, and may build its own reader
/// and block from these parts.
Family llama();
void read_heads(ConfigReader& config, Transformer& model, Index heads);
TensorId rotary_attention(Decoder& decoder, const std::string& name, TensorId x);
TensorId gated_mlp(Decoder& decoder, const std::string& name, TensorId x);

}  // namespace snug::nn
