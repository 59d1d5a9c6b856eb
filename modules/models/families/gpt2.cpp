// Transformers' GPT2Config and GPT2LMHeadModel.
module;
#include <cmath>
#include <cstdint>
#include <format>
#include <string>
#include <vector>

module snug.models;

import :family;

namespace snug::nn {
namespace {

Transformer read(ConfigReader& config) {
  Transformer model{.fan_in_fan_out = true};
  model.vocabulary = config.size("vocab_size", 50'257);
  model.positions = model.default_sequence =
      config.size("n_positions", 1024, {.alias = "max_position_embeddings"});
  model.width = config.size("n_embd", 768, {.alias = "hidden_size"});
  model.blocks = config.size("n_layer", 12, {.most = most_blocks, .alias = "num_hidden_layers"});
  model.heads = model.key_heads = config.size("n_head", 12, {.alias = "num_attention_heads"});
  if (model.width % model.heads != 0)
    config["n_head"].reject(
        std::format("is {}, which must divide n_embd, {}", model.heads, model.width));
  model.head_width = model.width / model.heads;
  model.inner_width = config.size("n_inner", 4 * model.width, {.most = INT32_MAX});
  model.activation = config.activation("activation_function", "gelu_new");
  model.residual_dropout = config.probability("resid_pdrop", 0.1F);
  model.embedding_dropout = config.probability("embd_pdrop", 0.1F);
  model.attention_dropout = config.probability("attn_pdrop", 0.1F);
  model.norm_epsilon = config.epsilon("layer_norm_epsilon", 1e-5F);
  if (config.flag("scale_attn_weights", true))
    model.attention_scale = 1 / std::sqrt(static_cast<float>(model.head_width));
  model.attention.resize(model.blocks);
  model.tie_head = config.flag("tie_word_embeddings", true);
  config.refuse_if_true("scale_attn_by_inverse_layer_idx");
  config.refuse_if_true("add_cross_attention");
  config.ignore({"_num_labels", "n_ctx", "reorder_and_upcast_attn", "summary_activation",
                 "summary_first_dropout", "summary_proj_to_labels", "summary_type",
                 "summary_use_proj"});
  return model;
}

TensorId embed(Decoder& decoder, TensorId tokens) {
  const Transformer& model = decoder.model;
  TensorId x = ops::embedding(decoder.graph, tokens, decoder.token_table());
  const TensorId positions =
      decoder.parameter("wpe.weight", {model.positions, model.width}, decoder.normal());
  x = ops::add_positions(decoder.graph, x, positions, decoder.samples());
  return decoder.dropout(x, model.embedding_dropout);
}

TensorId norm(Decoder& decoder, const std::string& name, TensorId x) {
  const Transformer& model = decoder.model;
  decoder.graph.site().scope = name;
  return ops::layer_norm(
      decoder.graph, x,
      {decoder.parameter(name + ".weight", {model.width}, {.scale = 1}),
       decoder.parameter(name + ".bias", {model.width}, {}), model.norm_epsilon});
}

/// Projects a branch back onto the residual stream. These weights start smaller in a deeper model,
/// so that the stream's variance does not grow with depth.
TensorId rejoin(Decoder& decoder, const std::string& name, TensorId branch, TensorId stream) {
  const Transformer& model = decoder.model;
  const Init init = decoder.normal(1 / std::sqrt(static_cast<float>(2 * model.blocks)));
  branch = decoder.linear(name, branch, model.width, true, init);
  return ops::add(decoder.graph, decoder.dropout(branch, model.residual_dropout), stream);
}

TensorId block(Decoder& decoder, const std::string& name, TensorId x) {
  const Transformer& model = decoder.model;
  TensorId y = decoder.linear(name + ".attn.c_attn", norm(decoder, name + ".ln_1", x),
                              3 * model.width, true, decoder.normal());
  x = rejoin(decoder, name + ".attn.c_proj", decoder.attention(name + ".attn", y), x);

  y = decoder.linear(name + ".mlp.c_fc", norm(decoder, name + ".ln_2", x), model.inner_width, true,
                     decoder.normal());
  decoder.graph.site().scope = name + ".mlp";
  y = ops::activation(decoder.graph, y, model.activation);
  return rejoin(decoder, name + ".mlp.c_proj", y, x);
}

}  // namespace

Family gpt2() {
  return {.model_type = "gpt2",
          .read = read,
          .embed = embed,
          .block = block,
          .norm = norm,
          .prefix = "transformer.",
          .token_table = "wte.weight",
          .blocks = "h",
          .final_norm = "ln_f",
          .derived_buffers = {".attn.bias", ".attn.masked_bias"},
          .lora_targets = {"c_attn"}};
}

}  // namespace snug::nn
