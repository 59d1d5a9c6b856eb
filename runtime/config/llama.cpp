// The defaults are those of Transformers' LlamaConfig.
module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <format>
#include <numbers>
#include <optional>
#include <string>
#include <vector>

module snug.config;

import :field;

namespace snug::config {
namespace {

constexpr Index most_head_width = 1 << 16;

/// Llama 3 slows the rotations that are long beside its first context, keeps the short ones, and
/// blends the two between.
void stretch_long_waves(const Field& rope, std::vector<float>& frequencies) {
  const double factor = rope["factor"].number(positive);
  const double low = rope["low_freq_factor"].number(positive);
  const double high = rope["high_freq_factor"].number(positive);
  if (high <= low) rope["high_freq_factor"].reject("must be above low_freq_factor");
  const auto context = static_cast<double>(rope["original_max_position_embeddings"].integer(1));
  for (float& frequency : frequencies) {
    const double turns = context * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
    frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
  }
}

std::vector<float> read_frequencies(const Field& config, Index head_width) {
  const Field rope = config[config["rope_scaling"] ? "rope_scaling" : "rope_parameters"];
  float theta = 10'000;
  for (const Field& place : {config, config["rope_parameters"], rope}) {
    place["rope_theta"].read(theta, positive);
    if (const Field part = place["partial_rotary_factor"]; part && part.number(any_number) != 1)
      part.reject("is not implemented");
  }
  refuse_if_true(config["rope_interleaved"]);

  std::vector<float> frequencies(head_width / 2);
  for (Index i = 0; i < head_width / 2; ++i)
    frequencies[i] =
        1 / std::pow(theta, static_cast<float>(2 * i) / static_cast<float>(head_width));

  const Field type = rope[rope["rope_type"] ? "rope_type" : "type"];
  if (type.is("llama3")) {
    stretch_long_waves(rope, frequencies);
  } else if (type.is("linear")) {
    for (float& frequency : frequencies)
      frequency /= static_cast<float>(rope["factor"].number(positive));
  } else if (type && !type.is("default")) {
    type.reject(std::format(
        R"(is "{}", which is not implemented; Snug has "default", "linear" and "llama3")",
        type.string()));
  }
  return frequencies;
}

}  // namespace

void read_llama(const Field& config, const Field& own, Transformer& model) {
  own.allow(with_common_keys(
      {"max_position_embeddings", "hidden_size", "num_hidden_layers", "num_attention_heads",
       "num_key_value_heads", "head_dim", "intermediate_size", "hidden_act", "attention_dropout",
       "rms_norm_eps", "attention_bias", "mlp_bias", "rope_theta", "rope_scaling",
       "rope_parameters", "rope_interleaved", "partial_rotary_factor",
       // Found in real files, and of no consequence.
       "is_llama_config", "pretraining_tp", "transformers.js_config"}));
  const auto size = [&](const char* key, Index otherwise, Index most = most_width) {
    return config[key] ? config[key].integer(1, most) : otherwise;
  };
  model.vocabulary = 32'000;
  model.positions = size("max_position_embeddings", 2048);
  model.width = size("hidden_size", 4096);
  model.blocks = size("num_hidden_layers", 32, most_blocks);
  model.heads = size("num_attention_heads", 32);
  model.key_heads = size("num_key_value_heads", model.heads);
  if (model.heads % model.key_heads != 0)
    config["num_key_value_heads"].reject(std::format(
        "is {}, which must divide num_attention_heads, {}", model.key_heads, model.heads));
  model.head_width = size("head_dim", model.width / model.heads, most_head_width);
  if (model.head_width > most_head_width)
    config["head_dim"].reject(
        std::format("comes to {}, but may be at most {}", model.head_width, most_head_width));
  if (model.head_width == 0 || model.head_width % 2 != 0)
    config["head_dim"].reject(std::format(
        "comes to {}, but the rotary embedding needs an even number above 0", model.head_width));
  model.inner_width = size("intermediate_size", 11'008);

  model.activation = read_activation(config["hidden_act"], Activation::Silu);
  config["attention_dropout"].read(model.attention_dropout, probability);
  model.norm_epsilon = 1e-6F;
  config["rms_norm_eps"].read(model.norm_epsilon, positive);
  model.tie_head = model.attention_bias = model.mlp_bias = false;
  config["attention_bias"].read(model.attention_bias);
  config["mlp_bias"].read(model.mlp_bias);
  if (own["rope_theta"] && config["rope_parameters"]["rope_theta"])
    own["rope_theta"].reject(
        "would give way to rope_parameters.rope_theta, so set rope_parameters");
  model.frequencies = read_frequencies(config, model.head_width);
  config["pad_token_id"].read(model.padding, -INT32_MAX);
}

}  // namespace snug::config
