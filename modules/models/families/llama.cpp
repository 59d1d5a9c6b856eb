// Transformers' LlamaConfig and LlamaForCausalLM.
module;
#include <cstdint>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <vector>

module snug.models;

import snug.json;
import :family;

namespace snug::nn {
namespace {

constexpr Index most_head_width = 1 << 16;

void read_heads(const json::LazyObject& config, Transformer& model) {
  config["num_attention_heads"].read(model.heads, 1, most_width);
  model.key_heads = model.heads;
  config["num_key_value_heads"].read(model.key_heads, 1, most_width);
  if (model.heads % model.key_heads != 0)
    config["num_key_value_heads"].reject(std::format(
        "is {}, which must divide num_attention_heads, {}", model.key_heads, model.heads));
  model.head_width = model.width / model.heads;
  config["head_dim"].read(model.head_width, 1, most_head_width);
  if (model.head_width > most_head_width)
    config["head_dim"].reject(
        std::format("comes to {}, but may be at most {}", model.head_width, most_head_width));
  if (model.head_width == 0 || model.head_width % 2 != 0)
    config["head_dim"].reject(std::format(
        "comes to {}, but the rotary embedding needs an even number above 0", model.head_width));
}

void read(const json::LazyObject& config, Transformer& model) {
  config["max_position_embeddings"].read(model.positions, 1, most_width);
  config["hidden_size"].read(model.width, 1, most_width);
  config["num_hidden_layers"].read(model.blocks, 1, most_blocks);
  read_heads(config, model);
  config["intermediate_size"].read(model.inner_width, 1, most_width);
  read_activation(config["hidden_act"], model.activation);
  config["attention_dropout"].read(model.attention_dropout, json::probability);
  config["rms_norm_eps"].read(model.norm_epsilon, json::positive);
  config["attention_bias"].read(model.attention_bias);
  config["mlp_bias"].read(model.mlp_bias);
  model.frequencies = read_frequencies(config, model);
  config["pad_token_id"].read(model.padding, -INT32_MAX);
  if (model.padding && *model.padding < 0) *model.padding += model.vocabulary;  // from the end
}

std::map<std::string, Setting> settings(const Transformer& model) {
  return {{"hidden_size", model.width},         {"num_hidden_layers", model.blocks},
          {"num_attention_heads", model.heads}, {"num_key_value_heads", model.key_heads},
          {"head_dim", model.head_width},       {"intermediate_size", model.inner_width},
          {"hidden_act", model.activation},     {"attention_dropout", model.attention_dropout},
          {"rms_norm_eps", model.norm_epsilon}, {"attention_bias", model.attention_bias},
          {"mlp_bias", model.mlp_bias},         {"pad_token_id", model.padding.value_or(-1)}};
}

TensorId embed(Decoder& decoder, TensorId tokens) {
  return ops::embedding(decoder.graph, tokens, decoder.token_table(), decoder.model.padding);
}

TensorId norm(Decoder& decoder, const std::string& name, TensorId x) {
  const Transformer& model = decoder.model;
  decoder.graph.site().scope = name;
  const TensorId weight = decoder.parameter(name + ".weight", {model.width}, {.scale = 1});
  return ops::rms_norm(decoder.graph, x, weight, model.norm_epsilon);
}

TensorId block(Decoder& decoder, const std::string& name, TensorId x) {
  Graph& graph = decoder.graph;
  TensorId y = norm(decoder, name + ".input_layernorm", x);
  x = ops::add(graph, rotary_attention(decoder, name + ".self_attn", y), x);
  y = norm(decoder, name + ".post_attention_layernorm", x);
  return ops::add(graph, gated_mlp(decoder, name + ".mlp", y), x);
}

}  // namespace

TensorId rotary_attention(Decoder& decoder, const std::string& name, TensorId x) {
  Graph& graph = decoder.graph;
  const Transformer& model = decoder.model;
  const auto project = [&](const char* leaf, TensorId from, Index out) {
    return decoder.linear(name + leaf, from, out, model.attention_bias, decoder.normal());
  };
  const std::vector parts{project(".q_proj", x, model.heads * model.head_width),
                          project(".k_proj", x, model.key_heads * model.head_width),
                          project(".v_proj", x, model.key_heads * model.head_width)};
  graph.site().scope = name;
  const TensorId qkv =
      ops::rotate(graph, ops::concat(graph, parts, 1), model.heads + model.key_heads,
                  model.frequencies, decoder.samples());
  return project(".o_proj", decoder.attention(name, qkv), model.width);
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
  x = ops::multiply(graph, ops::activation(graph, gate, model.activation), up);
  return project(".down_proj", x, model.width);
}

Family llama() {
  return {
      .model_type = "llama",
      .integer_keys = {"max_position_embeddings", "hidden_size", "num_hidden_layers",
                       "num_attention_heads", "num_key_value_heads", "head_dim",
                       "intermediate_size"},
      .float_keys = {"rms_norm_eps"},
      .other_keys = {"hidden_act", "attention_dropout", "attention_bias", "mlp_bias", "rope_theta",
                     "rope_scaling", "rope_parameters", "rope_interleaved", "partial_rotary_factor",
                     // Found in real files, and of no consequence.
                     "is_llama_config", "pretraining_tp", "transformers.js_config"},
      .defaults = {.vocabulary = 32'000,
                   .positions = 2048,
                   .width = 4096,
                   .blocks = 32,
                   .heads = 32,
                   .inner_width = 11'008,
                   .activation = kernels::Activation::Silu,
                   .norm_epsilon = 1e-6F},
      .read = read,
      .settings = settings,
      .prefix = "model.",
      .token_table = "embed_tokens.weight",
      .blocks = "layers",
      .final_norm = "norm",
      .derived_buffers = {".rotary_emb.inv_freq"},
      .lora_targets = {"q_proj", "v_proj"},
      .embed = embed,
      .block = block,
      .norm = norm};
}

}  // namespace snug::nn
