// The keys of config.json that all families have.
module;
#include <algorithm>
#include <array>
#include <boost/json/value.hpp>
#include <cstddef>
#include <format>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

module snug.models;

import snug.json;
import :family;

namespace snug::nn {
namespace {

using json::Field;
using Keys = std::vector<std::string>;

struct NamedActivation {
  const char* name;
  kernels::Activation kind;
};

/// Snapshots record the first name of each.
constexpr auto activations =
    std::to_array<NamedActivation>({{"gelu_new", kernels::Activation::GeluTanh},
                                    {"gelu_pytorch_tanh", kernels::Activation::GeluTanh},
                                    {"gelu_fast", kernels::Activation::GeluTanh},
                                    {"gelu", kernels::Activation::Gelu},
                                    {"relu", kernels::Activation::Relu},
                                    {"silu", kernels::Activation::Silu},
                                    {"swish", kernels::Activation::Silu},
                                    {"tanh", kernels::Activation::Tanh},
                                    {"sigmoid", kernels::Activation::Sigmoid}});

Keys joined(std::initializer_list<Keys> lists) {
  Keys all;
  for (const Keys& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

const Family& read_family(const Field& type) {
  Keys types;
  std::string list;
  for (const Family& family : families()) {
    if (!types.empty()) list += &family == &families().back() ? " and " : ", ";
    list += '"' + types.emplace_back(family.model_type) + '"';
  }
  if (type && std::ranges::count(types, type.string()) == 0)
    type.reject(
        std::format(R"(is "{}", which is not implemented; Snug has {})", type.string(), list));
  return families()[type.choice(types)];
}

/// Refuses an `own` key that the family lacks, and respells numbers for Transformers.
void settle_keys(const Family& family, const Field& own, json::LazyObject& config) {
  const Keys integers =
      joined({family.integer_keys, {"vocab_size", "bos_token_id", "eos_token_id", "pad_token_id"}});
  const Keys floats = joined({family.float_keys, {"initializer_range"}});
  own.allow(joined({integers,
                    floats,
                    family.other_keys,
                    {"model_type", "tie_word_embeddings", "quantization_config", "auto_map",
                     "pruned_heads", "is_causal", tokenizer_key, "_name_or_path", "architectures",
                     "dtype", "gradient_checkpointing", "id2label", "label2id",
                     "task_specific_params", "torch_dtype", "transformers_version", "use_cache"}}));
  // Transformers takes these names in a file of any family.
  for (const std::string& key : joined({integers,
                                        {"max_position_embeddings", "hidden_size",
                                         "num_hidden_layers", "num_attention_heads"}}))
    if (const auto number = config[key].whole()) config.set(key, *number);
  for (const std::string& key : floats)
    if (const auto number = config[key].whole()) config.set(key, static_cast<double>(*number));
}

Lora read_lora(const Field& field, const Family& family) {
  field.allow({"rank", "alpha", "targets"});
  Lora lora;
  field["rank"].read(lora.rank, 1, most_width);
  field["alpha"].read(lora.alpha, json::positive);
  for (const Field& target : field["targets"].one_or_many())
    lora.targets.push_back(target.string());
  if (!field["targets"]) lora.targets = family.lora_targets;
  if (lora.targets.empty()) field["targets"].reject("must name a layer");
  return lora;
}

}  // namespace

void read_activation(const Field& name, kernels::Activation& target) {
  Keys names;
  for (const NamedActivation& each : activations) names.emplace_back(each.name);
  if (name) target = activations.at(name.choice(names)).kind;
}

Setting::Setting(kernels::Activation activation)
    : text(std::ranges::find(activations, activation, &NamedActivation::kind)->name) {}

void refuse_if_true(const Field& flag) {
  bool asked = false;
  flag.read(asked);
  if (asked) flag.reject("is not implemented");
}

Transformer read_transformer(json::LazyObject& config, const Field& own, const Field& lora) {
  const json::LazyObject base = config;
  for (const std::string& key : own.keys()) config.set(key, own[key].value());
  const Family& family = read_family(config["model_type"]);
  for (const char* key : {"quantization_config", "auto_map", "pruned_heads"})
    if (!config[key].keys().empty()) config[key].reject("is not implemented");
  bool causal = true;
  config["is_causal"].read(causal);
  if (!causal) config["is_causal"].reject("is false, which is not implemented");
  settle_keys(family, own, config);
  settle_rope(base, own, config);

  Transformer model = family.defaults;
  model.family = &family;
  config["vocab_size"].read(model.vocabulary, 1, most_width);
  config["initializer_range"].read(model.init_deviation, json::not_negative);
  config["tie_word_embeddings"].read(model.tie_head);
  family.read(config, model);
  if (lora) model.lora = read_lora(lora, family);
  return model;
}

Settings settings_of(const Transformer& model) {
  Settings settings{{"model", model.family->model_type},
                    {"model.config.vocab_size", Setting(model.vocabulary).text},
                    {"model.config.tie_word_embeddings", Setting(model.tie_head).text}};
  for (const auto& [key, setting] : model.family->settings(model))
    settings["model.config." + key] = setting.text;
  const auto extend = [&](const char* key, const std::string& item) {
    if (!item.empty()) settings[key] += (settings[key].empty() ? "" : " ") + item;
  };
  // Few digits, since the last ones depend on the maths library.
  for (const float frequency : model.frequencies)
    extend("model.config.rope_parameters", std::format("{:.3g}", frequency));
  if (!model.lora) return settings;
  settings["model.lora.rank"] = Setting(model.lora->rank).text;
  settings["model.lora.alpha"] = Setting(model.lora->alpha).text;
  for (const std::string& target : std::set(model.lora->targets.begin(), model.lora->targets.end()))
    extend("model.lora.targets", target);
  return settings;
}

bool is_derived_buffer(std::string_view name) {
  return std::ranges::any_of(families(), [&](const Family& family) {
    return std::ranges::any_of(family.derived_buffers,
                               [&](const std::string& end) { return name.ends_with(end); });
  });
}

}  // namespace snug::nn
