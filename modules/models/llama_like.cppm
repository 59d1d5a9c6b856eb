// What the families that descend from Llama share: their config keys, and the parts of a block.
module;
#include <functional>
#include <optional>
#include <string>

module snug.models:llama_like;

import snug.models;
import :family;

namespace snug::nn {

/// With Llama's graph and weight names, of which the caller may then replace parts.
Family llama_like(std::string model_type, std::string class_name,
                  Transformer (*read)(ConfigReader&));

/// For the keys that a file lacks.
struct Defaults {
  Index vocabulary;
  Index positions;
  Index width;
  Index inner_width;
  Index blocks;
  Index heads;
  std::optional<Index> key_heads;   ///< none is as many as the heads
  std::optional<Index> head_width;  ///< none is the width over the heads
  float norm_epsilon = 1e-6F;
  bool tie_head = false;
  std::optional<Index> padding;
  const char* activation_key = "hidden_act";
  const char* activation = "silu";
};

/// Leaves the blocks without biases, windows and rotations.
Transformer read_shared_keys(ConfigReader& config, const Defaults& defaults);

/// Gives the `window` to the blocks that layer_types calls sliding. Without that key, `slides` says
/// which they are.
void read_layer_types(ConfigReader& config, Transformer& model, std::optional<Index> window,
                      const std::function<bool(Index block)>& slides);
/// Qwen's blocks slide from max_window_layers on, if use_sliding_window is set.
void read_qwen_windows(ConfigReader& config, Transformer& model);

TensorId embed_tokens(Builder& builder, TensorId tokens);
TensorId rms_norm(Builder& builder, const std::string& name, TensorId x);
/// From the queries, keys and values side by side, through the output projection.
TensorId attend(Builder& builder, const std::string& name, TensorId qkv);
TensorId self_attention(Builder& builder, const std::string& name, TensorId x);
TensorId gated_mlp(Builder& builder, const std::string& name, TensorId x);

}  // namespace snug::nn
