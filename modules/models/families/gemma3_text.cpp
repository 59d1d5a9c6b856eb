// Transformers' Gemma3TextConfig and Gemma3ForCausalLM.
module;
#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <vector>

module snug.models;

import :family;
import :llama_like;
import :rope;

namespace snug::nn {
namespace {

constexpr Defaults defaults{.vocabulary = 262'208,
                            .positions = 131'072,
                            .width = 2304,
                            .inner_width = 9216,
                            .blocks = 26,
                            .heads = 8,
                            .key_heads = 4,
                            .head_width = 256,
                            .tie_head = true,
                            .padding = 0,
                            .activation_key = "hidden_activation",
                            .activation = "gelu_pytorch_tanh"};

Transformer read(ConfigReader& config) {
  Transformer model = read_shared_keys(config, defaults);
  model.qkv_bias = model.output_bias = config.flag("attention_bias", false);
  model.head_norms = true;
  model.norm_offset = 1;
  model.attention_scale =
      1 / std::sqrt(static_cast<float>(config.size("query_pre_attn_scalar", 256)));
  if (const char* key = "final_logit_softcapping"; config[key])
    model.logit_cap = config.epsilon(key, 0);
  config.refuse_if_true("use_bidirectional_attention");

  const Index period = config.size_or_none("sliding_window_pattern", 6).value_or(6);
  read_layer_types(config, model, config.size_or_none("sliding_window", 4096),
                   [&](Index block) { return (block + 1) % period != 0; });
  read_rope_by_layer_type(config, model, 1e4F, 1e6F);
  // Transformers reads attn_logit_softcapping, but never hands it to Gemma 3's attention.
  config.ignore({"_sliding_window_pattern", "attn_logit_softcapping", "cache_implementation"});
  return model;
}

TensorId embed(Builder& builder, TensorId tokens) {
  const float factor = std::sqrt(static_cast<float>(builder.model.width));
  return ops::scale(builder.graph, embed_tokens(builder, tokens), factor);
}

/// Each branch has a norm at either end.
TensorId block(Builder& builder, const std::string& name, TensorId x) {
  const auto norm = [&](const char* leaf, TensorId y) { return rms_norm(builder, name + leaf, y); };
  TensorId y = self_attention(builder, name + ".self_attn", norm(".input_layernorm", x));
  x = ops::add(builder.graph, norm(".post_attention_layernorm", y), x);
  y = gated_mlp(builder, name + ".mlp", norm(".pre_feedforward_layernorm", x));
  return ops::add(builder.graph, norm(".post_feedforward_layernorm", y), x);
}

}  // namespace

Family gemma3_text() {
  Family family = llama_like("gemma3_text", "Gemma3Text", read);
  family.embed = embed;
  family.block = block;
  family.settle = settle_rope_by_layer_type;
  return family;
}

}  // namespace snug::nn
