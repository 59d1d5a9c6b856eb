// Transformers' GPT2Config and GPT2LMHeadModel.
module;
#include <cmath>
#include <format>
#include <map>
#include <string>
#include <vector>

module snug.models;

import snug.json;
import :family;

namespace snug::nn {
namespace {

void read(const json::LazyObject& config, Transformer& model) {
  refuse_if_true(config["scale_attn_by_inverse_layer_idx"]);
  refuse_if_true(config["add_cross_attention"]);
  // Transformers also takes the names that its other families use, and lets them win.
  const auto either = [&](const char* key, const char* other_name) {
    return config[config[other_name] ? other_name : key];
  };
  either("n_positions", "max_position_embeddings").read(model.positions, 1, most_width);
  either("n_embd", "hidden_size").read(model.width, 1, most_width);
  either("n_layer", "num_hidden_layers").read(model.blocks, 1, most_blocks);
  either("n_head", "num_attention_heads").read(model.heads, 1, most_width);
  if (model.width % model.heads != 0)
    config["n_head"].reject(
        std::format("is {}, which must divide n_embd, {}", model.heads, model.width));
  model.key_heads = model.heads;
  model.head_width = model.width / model.heads;
  model.inner_width = 4 * model.width;
  config["n_inner"].read(model.inner_width, 1);
  read_activation(config["activation_function"], model.activation);
  config["resid_pdrop"].read(model.residual_dropout, json::probability);
  config["embd_pdrop"].read(model.embedding_dropout, json::probability);
  config["attn_pdrop"].read(model.attention_dropout, json::probability);
  config["layer_norm_epsilon"].read(model.norm_epsilon, json::positive);
  config["scale_attn_weights"].read(model.scale_attention);
}

std::map<std::string, Setting> settings(const Transformer& model) {
  return {{"n_positions", model.positions},
          {"n_embd", model.width},
          {"n_layer", model.blocks},
          {"n_head", model.heads},
          {"n_inner", model.inner_width},
          {"activation_function", model.activation},
          {"resid_pdrop", model.residual_dropout},
          {"embd_pdrop", model.embedding_dropout},
          {"attn_pdrop", model.attention_dropout},
          {"layer_norm_epsilon", model.norm_epsilon},
          {"scale_attn_weights", model.scale_attention}};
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
  return {
      .model_type = "gpt2",
      .integer_keys = {"n_positions", "n_embd", "n_layer", "n_head", "n_inner"},
      .float_keys = {"layer_norm_epsilon"},
      .other_keys = {"activation_function", "resid_pdrop", "embd_pdrop", "attn_pdrop",
                     "scale_attn_weights", "scale_attn_by_inverse_layer_idx", "add_cross_attention",
                     // Found in real files, and of no consequence for a float32 language model.
                     "_num_labels", "n_ctx", "reorder_and_upcast_attn", "summary_activation",
                     "summary_first_dropout", "summary_proj_to_labels", "summary_type",
                     "summary_use_proj"},
      .defaults = {.vocabulary = 50'257,
                   .positions = 1024,
                   .width = 768,
                   .blocks = 12,
                   .heads = 12,
                   .activation = kernels::Activation::GeluTanh,
                   .embedding_dropout = 0.1F,
                   .attention_dropout = 0.1F,
                   .residual_dropout = 0.1F,
                   .norm_epsilon = 1e-5F,
                   .tie_head = true,
                   .fan_in_fan_out = true},
      .read = read,
      .settings = settings,
      .prefix = "transformer.",
      .token_table = "wte.weight",
      .blocks = "h",
      .final_norm = "ln_f",
      .derived_buffers = {".attn.bias", ".attn.masked_bias"},
      .lora_targets = {"c_attn"},
      .embed = embed,
      .block = block,
      .norm = norm};
}

}  // namespace snug::nn
