// Transformers' GPT2Config and GPT2LMHeadModel.
module;
#include <cmath>
#include <cstdint>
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
  config.read_heads(model, "n_head", "n_embd", "num_attention_heads");
  model.inner_width = config.size("n_inner", 4 * model.width, {.most = INT32_MAX});
  model.activation = config.activation("activation_function", "gelu_new");
  model.residual_dropout = config.probability("resid_pdrop", 0.1F);
  model.embedding_dropout = config.probability("embd_pdrop", 0.1F);
  model.attention_dropout = config.probability("attn_pdrop", 0.1F);
  model.norm_epsilon = config.epsilon("layer_norm_epsilon", 1e-5F);
  if (!config.flag("scale_attn_weights", true)) model.attention_scale = 1;
  model.tie_head = config.flag("tie_word_embeddings", true);
  config.refuse_if_true("scale_attn_by_inverse_layer_idx");
  config.refuse_if_true("add_cross_attention");
  config.ignore({"_num_labels", "n_ctx", "reorder_and_upcast_attn", "summary_activation",
                 "summary_first_dropout", "summary_proj_to_labels", "summary_type",
                 "summary_use_proj"});
  return model;
}

TensorId embed(Builder& builder, TensorId tokens) {
  const Transformer& model = builder.model;
  TensorId x = ops::embedding(builder.graph, tokens, builder.token_table());
  const TensorId positions =
      builder.parameter("wpe.weight", {model.positions, model.width}, builder.normal());
  x = ops::add_positions(builder.graph, x, positions, builder.samples());
  return builder.dropout(x, model.embedding_dropout);
}

/// Projects a branch back onto the residual stream. These weights start smaller in a deeper model,
/// so that the stream's variance does not grow with depth.
TensorId rejoin(Builder& builder, const std::string& name, TensorId branch, TensorId stream) {
  const Transformer& model = builder.model;
  const Init init = builder.normal(1 / std::sqrt(static_cast<float>(2 * model.blocks)));
  branch = builder.linear(name, branch, model.width, true, init);
  return ops::add(builder.graph, builder.dropout(branch, model.residual_dropout), stream);
}

TensorId block(Builder& builder, const std::string& name, TensorId x) {
  const Transformer& model = builder.model;
  TensorId y = builder.linear(name + ".attn.c_attn", layer_norm(builder, name + ".ln_1", x),
                              3 * model.width, true, builder.normal());
  x = rejoin(builder, name + ".attn.c_proj", builder.attention(name + ".attn", y), x);

  y = builder.linear(name + ".mlp.c_fc", layer_norm(builder, name + ".ln_2", x), model.inner_width,
                     true, builder.normal());
  builder.graph.site().scope = name + ".mlp";
  y = ops::activation(builder.graph, y, model.activation);
  return rejoin(builder, name + ".mlp.c_proj", y, x);
}

}  // namespace

Family gpt2() {
  return {.model_type = "gpt2",
          .class_name = "GPT2",
          .read = read,
          .embed = embed,
          .block = block,
          .norm = layer_norm,
          .prefix = "transformer.",
          .token_table = "wte.weight",
          .blocks = "h",
          .final_norm = "ln_f",
          .derived_buffers = {".attn.bias", ".attn.masked_bias"},
          .lora_targets = {"c_attn"}};
}

}  // namespace snug::nn
