// A model's LoRA in the terms of PEFT's files.
module;
#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <format>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <vector>

module snug.config;

import :peft;

namespace snug::config {
namespace {

template <class Words>
std::string json_list(const Words& words) {
  return serialize(boost::json::array(words.begin(), words.end()));
}

/// PEFT saves a weight with all its module, and biases by one rule for the whole model.
struct Saved {
  Names modules;
  std::string biases = "none";
};

Saved saved_for(const Names& weights, const nn::Lora& lora) {
  Saved saved;
  for (const std::string& weight : weights)
    if (!weight.ends_with(".bias")) saved.modules.insert(parent_of(weight));
  for (const std::string& weight : weights)
    if (const std::string module = parent_of(weight);
        !saved.modules.contains(module) && saved.biases != "all")
      saved.biases = lora.layers.contains(module) ? "lora_only" : "all";
  return saved;
}

/// The keys that most adapters leave out, each after a comma.
std::string scaling_keys(const nn::Lora& lora) {
  std::string ranks;
  std::string alphas;
  const auto add = [](std::string& members, const std::string& layer, auto value) {
    members += std::format(R"({}"{}":{})", members.empty() ? "" : ",", layer, value);
  };
  for (const auto& [layer, size] : lora.layers) {
    if (size.rank != lora.usual.rank) add(ranks, layer, size.rank);
    if (size.alpha != lora.usual.alpha) add(alphas, layer, size.alpha);
  }
  std::string keys = lora.rank_stabilized ? R"(,"use_rslora":true)" : "";
  if (!ranks.empty()) keys += std::format(R"(,"rank_pattern":{{{}}})", ranks);
  if (!alphas.empty()) keys += std::format(R"(,"alpha_pattern":{{{}}})", alphas);
  return keys;
}

}  // namespace

void describe_adapter(Transformer& model, const nn::Outline& outline,
                      std::vector<std::string> targets, const Names& weights,
                      const std::optional<std::string>& base) {
  const nn::Lora& lora = *model.lora;
  Saved saved = saved_for(weights, lora);
  Names& modules = saved.modules;
  const std::string& biases = saved.biases;
  const std::string prefix(nn::peft_prefix);
  for (const auto& [weight, aliases] : outline.weights) {
    const std::string module = parent_of(weight);
    const bool is_adapted = lora.layers.contains(module);
    const bool is_saved_bias =
        weight.ends_with(".bias") && (biases == "all" || (biases == "lora_only" && is_adapted));
    const std::string name = is_adapted ? module + ".base_layer.bias" : weight;
    if (modules.contains(module) || is_saved_bias)
      model.adapter.whole_weights[prefix + name] = weight;
  }

  // A last part, such as "dense", may also name a layer outside the blocks.
  const auto is_stray = [&](const std::string& weight) {
    const std::string module = parent_of(weight);
    return !lora.layers.contains(module) && !modules.contains(module) &&
           std::ranges::any_of(targets, [&](const auto& name) { return is_named(module, name); });
  };
  if (std::ranges::any_of(std::views::keys(outline.weights), is_stray)) {
    const auto layers = std::views::keys(lora.layers);
    targets.assign(layers.begin(), layers.end());
  }

  std::string keys = scaling_keys(lora);
  // PEFT knows the token table by its short name. It copies each module that it saves, so a tied
  // head must be saved too.
  if (const std::string table = parent_of(outline.token_table); modules.erase(table) > 0) {
    modules.insert(leaf_of(table));
    if (model.tie_head && model.task == ModelTask::Language) {
      modules.insert(parent_of(nn::head_weight));
      model.adapter.whole_weights[prefix + nn::head_weight] = outline.token_table;
      keys += R"(,"ensure_weight_tying":true)";
    }
  }
  // For a classifier it saves all of the module of that name, and would wrap its parts twice.
  if (std::erase_if(modules, [](const auto& name) { return name.starts_with("classifier."); }) > 0)
    modules.insert("classifier");
  if (!modules.empty()) keys += R"(,"modules_to_save":)" + json_list(modules);
  // Formatted by hand, since Boost writes 16 as 1.6E1 and some readers want an integer.
  model.adapter.config = std::format(
      R"({{"peft_type":"LORA","task_type":{},"base_model_name_or_path":{},"r":{},)"
      R"("lora_alpha":{},"lora_dropout":{},"bias":"{}","target_modules":{},)"
      R"("fan_in_fan_out":{},"inference_mode":true{}}})",
      serialize(outline.task_type.empty() ? json::Value() : json::Value(outline.task_type)),
      serialize(base ? json::Value(*base) : json::Value()), lora.usual.rank, lora.usual.alpha,
      lora.dropout > 0 ? std::format("{}", lora.dropout) : "0.0", biases, json_list(targets),
      model.fan_in_fan_out, keys);
}

}  // namespace snug::config
