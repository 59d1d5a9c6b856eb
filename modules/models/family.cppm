// What defines a family of transformers, and the parts that families share. To add one, write a
// file in families/ and name it in families/registry.cpp.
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
      : graph(target), model(described), mode_(mode), cache_(cache) {}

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

  /// Freezes all but the adapters. Throws InputError for a target that named no layer.
  void finish_lora();

  Graph& graph;
  const Transformer& model;

 private:
  TensorId adapter(const std::string& name, TensorId x, Index out);

  Mode mode_;
  std::optional<Index> cache_;
  std::vector<std::string> linear_layers_;
};

/// A value as a snapshot records it.
struct Setting {
  template <class T>
  Setting(const T& value) : text(std::format("{}", value)) {}
  Setting(kernels::Activation activation);

  std::string text;
};

struct Family {
  std::string model_type;

  // The keys that a run may set, beside those that all families have. Transformers refuses 1e3 for
  // 1000 in the first kind and 1 for 1.0 in the second, so those are respelled.
  std::vector<std::string> integer_keys;
  std::vector<std::string> float_keys;
  std::vector<std::string> other_keys;
  Transformer defaults;
  /// `model` holds the defaults, and what the keys that all families have say.
  void (*read)(const json::LazyObject& config, Transformer& model);
  /// By their keys in config.json.
  std::map<std::string, Setting> (*settings)(const Transformer& model);

  std::string prefix;  ///< of the names of all weights but the head's
  std::string token_table;
  std::string blocks;
  std::string final_norm;
  std::vector<std::string> derived_buffers;  ///< the ends of their names
  std::vector<std::string> lora_targets;     ///< PEFT's default

  TensorId (*embed)(Decoder& decoder, TensorId tokens);
  TensorId (*block)(Decoder& decoder, const std::string& name, TensorId x);
  TensorId (*norm)(Decoder& decoder, const std::string& name, TensorId x);
};

const std::vector<Family>& families();

inline constexpr Index most_blocks = 1000;
inline constexpr Index most_width = 1 << 26;  ///< and most of a transformer's other sizes

void read_activation(const json::Field& name, kernels::Activation& target);
void refuse_if_true(const json::Field& flag);

/// Those of the rotary embedding, for a model whose other sizes are known.
std::vector<float> read_frequencies(const json::LazyObject& config, const Transformer& model);
/// Transformers has three keys for RoPE, of which one may hide another. Makes those in `config`
/// agree on the run's `own` settings, and for the rest on those of the folder's `base`.
void settle_rope(const json::LazyObject& base, const json::Field& own, json::LazyObject& config);

/// A family that is Llama with changes starts from a copy of this one, and may build its own block
/// from these parts.
Family llama();
TensorId rotary_attention(Decoder& decoder, const std::string& name, TensorId x);
TensorId gated_mlp(Decoder& decoder, const std::string& name, TensorId x);

}  // namespace snug::nn
