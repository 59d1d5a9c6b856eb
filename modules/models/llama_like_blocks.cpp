module;
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.models;

import :family;
import :llama_like;
import :rope;

namespace snug::nn {
namespace {

/// Over each run of `width` elements.
TensorId norm_over(Builder& builder, const std::string& name, TensorId x, Index width) {
  const Transformer& model = builder.model;
  builder.graph.site().scope = name;
  const TensorId weight =
      builder.parameter(name + ".weight", {width}, {.scale = 1 - model.norm_offset});
  return ops::rms_norm(builder.graph, x, weight, model.norm_epsilon, model.norm_offset);
}

TensorId block(Builder& builder, const std::string& name, TensorId x) {
  Graph& graph = builder.graph;
  TensorId y = rms_norm(builder, name + ".input_layernorm", x);
  x = ops::add(graph, self_attention(builder, name + ".self_attn", y), x);
  y = rms_norm(builder, name + ".post_attention_layernorm", x);
  return ops::add(graph, gated_mlp(builder, name + ".mlp", y), x);
}

}  // namespace

TensorId embed_tokens(Builder& builder, TensorId tokens) {
  return ops::embedding(builder.graph, tokens, builder.token_table(), builder.model.padding);
}

TensorId rms_norm(Builder& builder, const std::string& name, TensorId x) {
  return norm_over(builder, name, x, builder.model.width);
}

TensorId attend(Builder& builder, const std::string& name, TensorId qkv) {
  const Transformer& model = builder.model;
  builder.graph.site().scope = name;
  if (const auto& rotation = model.attention[builder.block].rotation)
    qkv = ops::rotate(builder.graph, qkv, model.heads + model.key_heads, *rotation,
                      builder.samples());
  return builder.linear(name + ".o_proj", builder.attention(name, qkv), model.width,
                        model.output_bias, builder.normal());
}

TensorId self_attention(Builder& builder, const std::string& name, TensorId x) {
  const Transformer& model = builder.model;
  const auto project = [&](const char* leaf, Index heads) {
    return builder.linear(name + leaf, x, heads * model.head_width, model.qkv_bias,
                          builder.normal());
  };
  TensorId queries = project(".q_proj", model.heads);
  TensorId keys = project(".k_proj", model.key_heads);
  const TensorId values = project(".v_proj", model.key_heads);
  if (model.head_norms) {
    queries = norm_over(builder, name + ".q_norm", queries, model.head_width);
    keys = norm_over(builder, name + ".k_norm", keys, model.head_width);
  }
  builder.graph.site().scope = name;
  return attend(builder, name, ops::concat(builder.graph, {queries, keys, values}, 1));
}

TensorId gated_mlp(Builder& builder, const std::string& name, TensorId x) {
  Graph& graph = builder.graph;
  const Transformer& model = builder.model;
  const auto project = [&](const char* leaf, TensorId from, Index out) {
    return builder.linear(name + leaf, from, out, model.mlp_bias, builder.normal());
  };
  const TensorId gate = project(".gate_proj", x, model.inner_width);
  const TensorId up = project(".up_proj", x, model.inner_width);
  graph.site().scope = name;
  x = ops::gated_activation(graph, gate, up, model.activation);
  return project(".down_proj", x, model.width);
}

Family llama_like(std::string model_type, std::string class_name,
                  Transformer (*read)(ConfigReader&)) {
  return {.model_type = std::move(model_type),
          .class_name = std::move(class_name),
          .read = read,
          .embed = embed_tokens,
          .block = block,
          .norm = rms_norm,
          .settle = settle_rope,
          .prefix = "model.",
          .token_table = "embed_tokens.weight",
          .blocks = "layers",
          .final_norm = "norm",
          .derived_buffers = {".rotary_emb.inv_freq"},
          .lora_targets = {"q_proj", "v_proj"}};
}

}  // namespace snug::nn
