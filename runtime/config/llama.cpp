// The defaults are those of Transformers' LlamaConfig.
module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <format>
#include <numbers>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.config;

import :field;
import :json;

namespace snug::config {
namespace {

constexpr Index most_head_width = 1 << 16;

/// The member, unless it is null or an empty object, which Transformers passes over.
const Json* given(const Json& config, const char* key) {
  const Json* member = config.find(key);
  if (!member || member->kind == Json::Kind::Null) return nullptr;
  return member->kind == Json::Kind::Object && member->items.empty() ? nullptr : member;
}

const Json* rope_of(const Json& config) {
  const Json* scaling = given(config, "rope_scaling");
  return scaling ? scaling : given(config, "rope_parameters");
}

const Json* theta_of(const Json& config) {
  const Json* rope = rope_of(config);
  const Json* inner = rope ? given(*rope, "rope_theta") : nullptr;
  return inner ? inner : given(config, "rope_theta");
}

/// The key of the object that Transformers reads.
Field rope_in(const Field& config) {
  return config[config["rope_scaling"].object().items.empty() ? "rope_parameters" : "rope_scaling"];
}

/// Llama 3 slows the rotations that are long beside its first context, keeps the short ones, and
/// blends the two between.
void stretch_long_waves(const Field& config, Index positions, std::vector<float>& frequencies) {
  const Field rope = rope_in(config);
  const double factor = rope["factor"].number(positive);
  const double low = rope["low_freq_factor"].number(positive);
  const double high = rope["high_freq_factor"].number(positive);
  if (high <= low) rope["high_freq_factor"].reject("must be above low_freq_factor");
  Index context = positions;
  for (const Field& place : {rope, config})
    place["original_max_position_embeddings"].read(context, 1);
  for (float& frequency : frequencies) {
    const double turns = static_cast<double>(context) * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
    frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
  }
}

std::vector<float> read_frequencies(const Field& config, Index head_width, Index positions) {
  const Field rope = rope_in(config);
  float theta = 10'000;
  for (const Field& place : {config, rope}) {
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
    stretch_long_waves(config, positions, frequencies);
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

void settle_rope(const Json& base, const Json& own, Json& config) {
  const bool own_scaling = own.has("rope_scaling") || own.has("rope_parameters");
  if (!own_scaling && !given(own, "rope_theta")) return;
  const Json* chosen = rope_of(own_scaling ? own : base);
  if (chosen && chosen->kind != Json::Kind::Object) return;  // reading it names the fault

  // Each of the three may come from the run, and the theta from inside either of the other two.
  const Json* theta = theta_of(own);
  if (const Json* parameters = given(own, "rope_parameters"); parameters && !theta)
    theta = given(*parameters, "rope_theta");
  if (!theta) theta = theta_of(base);

  Json rope = chosen ? *chosen : Json{.kind = Json::Kind::Object};
  if (!rope.has("rope_type") && !rope.has("type")) rope.set("rope_type", string_json("default"));
  const bool has_parameters = given(config, "rope_parameters") != nullptr;
  if (theta && (has_parameters || rope.has("rope_theta"))) rope.set("rope_theta", *theta);
  if (theta && (!has_parameters || config.has("rope_theta"))) config.set("rope_theta", *theta);
  if (has_parameters) config.set("rope_parameters", rope);
  if (given(config, "rope_scaling")) config.set("rope_scaling", chosen ? std::move(rope) : Json{});
}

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
  if (const Field outer = own["rope_theta"], inner = rope_in(own)["rope_theta"];
      outer && inner && outer.number(positive) != inner.number(positive))
    outer.reject(std::format("would give way to {}; keep one", inner.where()));
  model.frequencies = read_frequencies(config, model.head_width, model.positions);
  config["pad_token_id"].read(model.padding, -INT32_MAX);
}

}  // namespace snug::config
