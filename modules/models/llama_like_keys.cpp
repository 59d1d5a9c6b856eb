module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <vector>

module snug.models;

import :family;
import :llama_like;

namespace snug::nn {
namespace {

/// Few could afford all of a model's 32,768 or more positions, and few would expect them.
constexpr Index usual_sequence = 2048;

void read_heads(ConfigReader& config, Transformer& model, const Defaults& defaults) {
  constexpr Index widest = 1 << 16;
  model.heads = config.size("num_attention_heads", defaults.heads);
  const char* shared = "num_key_value_heads";
  model.key_heads = config.size(
      shared, config.has(shared) ? model.heads : defaults.key_heads.value_or(model.heads));
  if (model.heads % model.key_heads != 0)
    config[shared].reject(std::format("is {}{}, which must divide num_attention_heads, {}",
                                      model.key_heads, config.has(shared) ? "" : " by default",
                                      model.heads));
  model.head_width = config.size(
      "head_dim", defaults.head_width.value_or(model.width / model.heads), {.most = widest});
  if (model.head_width > widest)
    config["head_dim"].reject(
        std::format("comes to {}, but may be at most {}", model.head_width, widest));
  if (model.head_width == 0 || model.head_width % 2 != 0)
    config["head_dim"].reject(std::format(
        "comes to {}, but the rotary embedding needs an even number above 0", model.head_width));
  model.attention_scale = 1 / std::sqrt(static_cast<float>(model.head_width));
}

void read_padding(ConfigReader& config, Transformer& model, std::optional<Index> otherwise) {
  const char* key = "pad_token_id";
  if (!config.has(key) && otherwise >= model.vocabulary) config.set_null(key);  // or it won't load
  if (!config.has(key)) model.padding = otherwise;
  config[key].read(model.padding, -INT32_MAX);
  if (model.padding && *model.padding < 0) *model.padding += model.vocabulary;  // from the end
  config.record(key, model.padding.value_or(-1));
}

}  // namespace

Transformer read_shared_keys(ConfigReader& config, const Defaults& defaults) {
  Transformer model{.zero_padding = true};
  model.vocabulary = config.size("vocab_size", defaults.vocabulary);
  model.positions = config.size("max_position_embeddings", defaults.positions);
  config.settings.erase("model.config.max_position_embeddings");  // no weight depends on it
  model.default_sequence = std::min(model.positions, usual_sequence);
  model.width = config.size("hidden_size", defaults.width);
  model.blocks = config.size("num_hidden_layers", defaults.blocks, {.most = most_blocks});
  model.attention.resize(model.blocks);
  read_heads(config, model, defaults);
  model.inner_width = config.size("intermediate_size", defaults.inner_width);
  model.activation = config.activation(defaults.activation_key, defaults.activation);
  model.attention_dropout = config.probability("attention_dropout", 0);
  model.norm_epsilon = config.epsilon("rms_norm_eps", defaults.norm_epsilon);
  model.tie_head = config.flag("tie_word_embeddings", defaults.tie_head);
  read_padding(config, model, defaults.padding);
  config.ignore({"pretraining_tp", "transformers.js_config"});
  return model;
}

void read_layer_types(ConfigReader& config, Transformer& model, std::optional<Index> window,
                      const std::function<bool(Index block)>& slides) {
  const std::vector<json::Field> types = config.per_block("layer_types", model.blocks);
  std::string sliding;
  for (Index block = 0; block < model.blocks; ++block) {
    if (types.empty() ? !slides(block)
                      : types[block].choice({"full_attention", "sliding_attention"}) == 0)
      continue;
    if (!window)
      config["sliding_window"].reject(
          std::format("is null or not in use, but block {} has sliding_attention", block));
    // A window that holds every position still tells the two types of block apart.
    model.attention[block].window = std::min(*window, kernels::no_window - 1);
    sliding += std::format(" {}", block);
  }
  config.record("sliding_window",
                sliding.empty() ? "none" : std::format("{} in blocks{}", *window, sliding));
}

void read_qwen_windows(ConfigReader& config, Transformer& model) {
  bool is_used = false;
  config["use_sliding_window"].read(is_used);
  config.ignore({"sliding_window"});
  const auto window = is_used ? config.size_or_none("sliding_window", 4096) : std::nullopt;
  Index first = 28;
  config["max_window_layers"].read(first, -INT32_MAX);
  read_layer_types(config, model, window, [&](Index block) { return window && block >= first; });
}

}  // namespace snug::nn
