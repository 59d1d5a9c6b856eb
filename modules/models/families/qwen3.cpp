// Transformers' Qwen3Config and Qwen3ForCausalLM.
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

constexpr Defaults defaults{.vocabulary = 151'936,
                            .positions = 32'768,
                            .width = 4096,
                            .inner_width = 22'016,
                            .blocks = 32,
                            .heads = 32,
                            .key_heads = 32,
                            .head_width = 128};

Transformer read(ConfigReader& config) {
  Transformer model = read_shared_keys(config, defaults);
  model.qkv_bias = model.output_bias = config.flag("attention_bias", false);
  model.head_norms = true;
  read_qwen_windows(config, model);
  read_rope(config, model);
  return model;
}

}  // namespace

Family qwen3() { return llama_like("qwen3", "Qwen3", read); }

}  // namespace snug::nn
