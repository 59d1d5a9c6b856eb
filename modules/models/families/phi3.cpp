// Transformers' Phi3Config and Phi3ForCausalLM, which Phi-3.5 and Phi-4 also use.
module;
#include <algorithm>
#include <format>
#include <optional>
#include <string>
#include <vector>

module snug.models;

import :family;
import :llama_like;
import :rope;

namespace snug::nn {
namespace {

constexpr Defaults defaults{.vocabulary = 32'064,
                            .positions = 4096,
                            .width = 3072,
                            .inner_width = 8192,
                            .blocks = 32,
                            .heads = 32,
                            .norm_epsilon = 1e-5F,
                            .padding = 32'000};

/// Published folders name their copy of the code that Transformers now has. An output folder gets
/// no such copy, so it must not name one.
void drop_own_code(ConfigReader& config) {
  const json::Field map = config["auto_map"];
  const auto is_native = [&](const std::string& key) {
    return key == "AutoTokenizer" || map[key].string().find("_phi3.Phi3") != std::string::npos;
  };
  if (std::ranges::all_of(map.keys(), is_native)) config.erase("auto_map");
}

Transformer read(ConfigReader& config) {
  Transformer model = read_shared_keys(config, defaults);
  model.residual_dropout = config.probability("resid_pdrop", 0);
  const Index window = config.size_or_none("sliding_window", {}).value_or(kernels::no_window);
  for (BlockAttention& block : model.attention) block.window = window;
  config.record("sliding_window", window);
  read_rope(config, model, {.is_phi3 = true});
  drop_own_code(config);
  // Transformers applies none of these, not even the dropout.
  config.ignore({"attention_bias", "embd_pdrop", "full_attn_mod", "interpolate_factor",
                 "lm_head_bias", "mlp_bias"});
  return model;
}

/// One matrix gives the queries, keys and values, and one the gate and what it gates.
TensorId block(Builder& builder, const std::string& name, TensorId x) {
  Graph& graph = builder.graph;
  const Transformer& model = builder.model;
  const auto project = [&](const char* leaf, TensorId from, Index out) {
    return builder.linear(name + leaf, from, out, false, builder.normal());
  };
  TensorId y = project(".self_attn.qkv_proj", rms_norm(builder, name + ".input_layernorm", x),
                       (model.heads + 2 * model.key_heads) * model.head_width);
  y = attend(builder, name + ".self_attn", y);
  x = ops::add(graph, builder.dropout(y, model.residual_dropout), x);

  y = project(".mlp.gate_up_proj", rms_norm(builder, name + ".post_attention_layernorm", x),
              2 * model.inner_width);
  graph.site().scope = name + ".mlp";
  y = project(".mlp.down_proj", ops::gated_activation(graph, y, model.activation), model.width);
  return ops::add(graph, builder.dropout(y, model.residual_dropout), x);
}

}  // namespace

Family phi3() {
  Family family = llama_like("phi3", "Phi3", read);
  family.block = block;
  family.lora_targets = {"qkv_proj"};
  return family;
}

}  // namespace snug::nn
