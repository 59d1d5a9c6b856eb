// Transformers' LlamaConfig and LlamaForCausalLM.
module;
#include <cstdint>
#include <format>
#include <optional>
#include <string>
#include <vector>

module snug.models;

import :family;

namespace snug::nn {
namespace {

Transformer read(ConfigReader& config) {
  Transformer model{};
  model.vocabulary = config.size("vocab_size", 32'000);
  model.positions = config.size("max_position_embeddings", 2048);
  config.settings.erase("model.config.max_position_embeddings");  // no weight depends on it
  model.width = config.size("hidden_size", 4096);
  model.blocks = config.size("num_hidden_layers", 32, {.most = most_blocks});
  read_heads(config, model, 32);
  model.inner_width = config.size("intermediate_size", 11'008);
  model.activation = config.activation("hidden_act", "silu");
  model.attention_dropout = config.probability("attention_dropout", 0);
  model.norm_epsilon = config.epsilon("rms_norm_eps", 1e-6F);
  model.tie_head = config.flag("tie_word_embeddings", false);
  model.attention_bias = config.flag("attention_bias", false);
  model.mlp_bias = config.flag("mlp_bias", false);
  model.frequencies = read_frequencies(config, model);
  config["pad_token_id"].read(model.padding, -INT32_MAX);
  if (model.padding && *model.padding < 0) *model.padding += model.vocabulary;  // from the end
  config.record("pad_token_id", model.padding.value_or(-1));
  config.ignore({"is_llama_config", "pretraining_tp", "transformers.js_config"});
  return model;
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

void read_heads(ConfigReader& config, Transformer& model, Index heads) {
  constexpr Index widest = 1 << 16;
  model.heads = config.size("num_attention_heads", heads);
  model.key_heads = config.size("num_key_value_heads", model.heads);
  if (model.heads % model.key_heads != 0)
    config["num_key_value_heads"].reject(std::format(
        "is {}, which must divide num_attention_heads, {}", model.key_heads, model.heads));
  model.head_width = config.size("head_dim", model.width / model.heads, {.most = widest});
  if (model.head_width > widest)
    config["head_dim"].reject(
        std::format("comes to {}, but may be at most {}", model.head_width, widest));
  if (model.head_width == 0 || model.head_width % 2 != 0)
    config["head_dim"].reject(std::format(
        "comes to {}, but the rotary embedding needs an even number above 0", model.head_width));
}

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
  return {.model_type = "llama",
          .read = read,
          .embed = embed,
          .block = block,
          .norm = norm,
          .prefix = "model.",
          .token_table = "embed_tokens.weight",
          .blocks = "layers",
          .final_norm = "norm",
          .derived_buffers = {".rotary_emb.inv_freq"},
          .lora_targets = {"q_proj", "v_proj"}};
}

}  // namespace snug::nn
