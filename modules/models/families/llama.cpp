// Transformers' LlamaConfig and LlamaForCausalLM.
module;
#include <optional>
#include <string>
#include <vector>

module snug.models;

import :family;
import :llama_like;
import :rope;

namespace snug::nn {
namespace {

constexpr Defaults defaults{.vocabulary = 32'000,
                            .positions = 2048,
                            .width = 4096,
                            .inner_width = 11'008,
                            .blocks = 32,
                            .heads = 32};

Transformer read(ConfigReader& config) {
  Transformer model = read_shared_keys(config, defaults);
  model.qkv_bias = model.output_bias = config.flag("attention_bias", false);
  model.mlp_bias = config.flag("mlp_bias", false);
  read_rope(config, model);
  config.ignore({"is_llama_config"});
  // Stored runs of this family depend on these two.
  model.default_sequence = model.positions;
  model.zero_padding = false;
  return model;
}

}  // namespace

Family llama() { return llama_like("llama", "Llama", read); }

}  // namespace snug::nn
