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
TensorId norm_over(Decoder& decoder, const std::string& name, TensorId x, Index width) {
  const Transformer& model = decoder.model;
  decoder.graph.site().scope = name;
  const TensorId weight =
      decoder.parameter(name + ".weight", {width}, {.scale = 1 - model.norm_offset});
  return ops::rms_norm(decoder.graph, x, weight, model.norm_epsilon, model.norm_offset);
}

TensorId block(Decoder& decoder, const std::string& name, TensorId x) {
  Graph& graph = decoder.graph;
  TensorId y = rms_norm(decoder, name + ".input_layernorm", x);
  x = ops::add(graph, self_attention(decoder, name + ".self_attn", y), x);
  y = rms_norm(decoder, name + ".post_attention_layernorm", x);
  return ops::add(graph, gated_mlp(decoder, name + ".mlp", y), x);
}

}  // namespace

TensorId embed_tokens(Decoder& decoder, TensorId tokens) {
  return ops::embedding(decoder.graph, tokens, decoder.token_table(), decoder.model.padding);
}

TensorId rms_norm(Decoder& decoder, const std::string& name, TensorId x) {
  return norm_over(decoder, name, x, decoder.model.width);
}

TensorId attend(Decoder& decoder, const std::string& name, TensorId qkv) {
  const Transformer& model = decoder.model;
  decoder.graph.site().scope = name;
  if (const auto& rotation = model.attention[decoder.block].rotation)
    qkv = ops::rotate(decoder.graph, qkv, model.heads + model.key_heads, *rotation,
                      decoder.samples());
  return decoder.linear(name + ".o_proj", decoder.attention(name, qkv), model.width,
                        model.output_bias, decoder.normal());
}

TensorId self_attention(Decoder& decoder, const std::string& name, TensorId x) {
  const Transformer& model = decoder.model;
  const auto project = [&](const char* leaf, Index heads) {
    return decoder.linear(name + leaf, x, heads * model.head_width, model.qkv_bias,
                          decoder.normal());
  };
  TensorId queries = project(".q_proj", model.heads);
  TensorId keys = project(".k_proj", model.key_heads);
  const TensorId values = project(".v_proj", model.key_heads);
  if (model.head_norms) {
    queries = norm_over(decoder, name + ".q_norm", queries, model.head_width);
    keys = norm_over(decoder, name + ".k_norm", keys, model.head_width);
  }
  decoder.graph.site().scope = name;
  return attend(decoder, name, ops::concat(decoder.graph, {queries, keys, values}, 1));
}

TensorId gated_mlp(Decoder& decoder, const std::string& name, TensorId x) {
  Graph& graph = decoder.graph;
  const Transformer& model = decoder.model;
  const auto project = [&](const char* leaf, TensorId from, Index out) {
    return decoder.linear(name + leaf, from, out, model.mlp_bias, decoder.normal());
  };
  const TensorId gate = project(".gate_proj", x, model.inner_width);
  const TensorId up = project(".up_proj", x, model.inner_width);
  graph.site().scope = name;
  x = ops::gated_activation(graph, gate, up, model.activation);
  return project(".down_proj", x, model.width);
}

Family llama_like(std::string model_type, Transformer (*read)(ConfigReader&)) {
  return {.model_type = std::move(model_type),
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
