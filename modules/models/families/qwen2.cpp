// Transformers' Qwen2Config and Qwen2ForCausalLM, which Qwen2.5 also uses.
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
                            .key_heads = 32};

Transformer read(ConfigReader& config) {
  Transformer model = read_shared_keys(config, defaults);
  model.qkv_bias = true;
  read_qwen_windows(config, model);
  read_rope(config, model);
  config.ignore({"use_mrope"});
  return model;
}

}  // namespace

Family qwen2() { return llama_like("qwen2", "Qwen2", read); }

}  // namespace snug::nn
