// Transformers' MistralConfig and MistralForCausalLM. With layer_types it loads such a folder as
// MinistralForCausalLM, which differs only by that key.
module;
#include <functional>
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
                            .positions = 131'072,
                            .width = 4096,
                            .inner_width = 14'336,
                            .blocks = 32,
                            .heads = 32,
                            .key_heads = 8};

Transformer read(ConfigReader& config) {
  Transformer model = read_shared_keys(config, defaults);
  const std::optional<Index> window = config.size_or_none("sliding_window", 4096);
  read_layer_types(config, model, window, [&](Index) { return window.has_value(); });
  read_rope(config, model);
  return model;
}

}  // namespace

Family mistral() { return llama_like("mistral", "Mistral", read); }
Family ministral() { return llama_like("ministral", "Ministral", read); }

}  // namespace snug::nn
