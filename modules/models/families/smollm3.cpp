// Transformers' SmolLM3Config and SmolLM3ForCausalLM.
module;
#include <format>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

module snug.models;

import :family;
import :llama_like;
import :rope;

namespace snug::nn {
namespace {

constexpr Defaults defaults{.vocabulary = 128'256,
                            .positions = 32'768,
                            .width = 2048,
                            .inner_width = 11'008,
                            .blocks = 36,
                            .heads = 16,
                            .key_heads = 4,
                            .tie_head = true,
                            .padding = 128'004};

/// Despite its name, no_rope_layers has a 1 for each block that does rotate.
void drop_rotations(ConfigReader& config, Transformer& model) {
  const std::vector<json::Field> listed = config.per_block("no_rope_layers", model.blocks);
  const Index interval = config.size_or_none("no_rope_layer_interval", 4).value_or(4);
  std::string brief;
  for (Index block = 0; block < model.blocks; ++block) {
    const bool rotates =
        listed.empty() ? (block + 1) % interval != 0 : listed[block].integer(0, 1) == 1;
    if (!rotates) model.attention[block].rotation = nullptr;
    brief += rotates ? '1' : '0';
  }
  config.record("no_rope_layers", brief);
}

Transformer read(ConfigReader& config) {
  Transformer model = read_shared_keys(config, defaults);
  model.qkv_bias = model.output_bias = config.flag("attention_bias", false);
  model.mlp_bias = config.flag("mlp_bias", false);
  read_rope(config, model, {.theta = 2e6F});
  drop_rotations(config, model);

  bool is_used = false;
  config["use_sliding_window"].read(is_used);
  const std::optional<Index> window = config.size_or_none("sliding_window", {});
  read_layer_types(config, model, window, [&](Index block) {
    return is_used && window && !model.attention[block].rotation;
  });
  config.ignore({"max_window_layers"});
  return model;
}

}  // namespace

Family smollm3() { return llama_like("smollm3", "SmolLM3", read); }

}  // namespace snug::nn
