// What defines a family of transformers. To add one, write a file in families/ and add it to the
// list in transformer.cpp.
module;
#include <cstdint>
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
class Builder {
 public:
  Builder(Graph& target, Mode mode, const Transformer& described, std::optional<Index> cache)
      : graph(target), model(described), mode_(mode), cache_(cache) {
    if (model.lora) adapters.emplace(graph, mode, *model.lora);
  }

  ops::Samples samples() const {
    return cache_ ? ops::Samples::NextTokens : ops::Samples::Sequences;
  }
  Init normal(float factor = 1) const { return {Init::Law::Normal, model.init_deviation * factor}; }

  TensorId parameter(const std::string& name, const Shape& shape, Init init);
  void alias(TensorId id, const std::string& name);
  std::vector<TensorId> token_table();
  /// The token table again, if the two are tied.
  std::vector<TensorId> head_table();

  /// With an adapter beside it, if LoRA targets it.
  TensorId linear(const std::string& name, TensorId x, Index out, bool bias, Init init);
  /// Likewise. It is padded so that only its stride shrinks the image.
  TensorId convolution(const std::string& name, TensorId x, Index out, Index kernel, Index stride);
  TensorId attention(const std::string& name, TensorId qkv);
  TensorId batch_norm(const std::string& name, TensorId x);
  TensorId dropout(TensorId x, float probability);
  /// A linear layer of a classifier's head, whose name takes no prefix.
  TensorId head_linear(const std::string& name, TensorId x, Index out, bool bias = true);

  /// From the last block on, just the one token that the head reads, if it reads only one.
  TensorId needed_tokens(TensorId x);

  Graph& graph;
  const Transformer& model;
  std::optional<Adapters> adapters;
  Index block = 0;  ///< the one that is being added

 private:
  Mode mode_;
  std::optional<Index> cache_;
};

TensorId layer_norm(Builder& builder, const std::string& name, TensorId x);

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
  /// Divides the model's width among 12 heads, or as many as `key` says. Its blocks must be known.
  void read_heads(Transformer& model, const char* key, const char* width_key,
                  const char* alias = nullptr);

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
  std::string class_name;  ///< how its classes' names start in Transformers
  bool is_decoder = true;
  /// With the defaults of Transformers. It must accept an empty file.
  Transformer (*read)(ConfigReader& config);
  TensorId (*embed)(Builder& builder, TensorId input);
  TensorId (*block)(Builder& builder, const std::string& name, TensorId x);
  TensorId (*norm)(Builder& builder, const std::string& name, TensorId x);  ///< null for none
  /// From the pooled vector to the logits. Null is one layer without a bias, as decoders have.
  TensorId (*classify)(Builder& builder, TensorId x);
  /// Adds the weights that Transformers expects in a model without a head, but never uses to embed.
  void (*add_unused)(Builder& builder);
  /// After `blocks`. Null numbers them.
  std::string (*block_name)(const Transformer& model, Index block);

  /// Where a run's `own` keys would be hidden by others of the folder's `base`, makes `config` say
  /// what the run means. May be null.
  void (*settle)(const json::LazyObject& base, const json::Field& own, json::LazyObject& config);

  std::string prefix;  ///< of the names of all weights but the head's
  std::string token_table;
  std::string blocks;
  std::string final_norm;
  /// A classifier's modules that a pretrained model may lack. The last gives the logits.
  std::vector<std::string> head{"score"};
  /// How the names start of the heads that its files may have, other than the classifier's.
  std::vector<std::string> other_heads{"lm_head."};
  std::vector<std::string> derived_buffers;  ///< the ends of their names
  std::vector<std::string> lora_targets;     ///< PEFT's default, where it has one
};

}  // namespace snug::nn
