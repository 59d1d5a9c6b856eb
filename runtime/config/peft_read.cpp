// An adapter's folder, read as PEFT's LoraConfig and its matching of modules would.
module;
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <format>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

module snug.config;

import snug.textio;
import snug.weights;
import :peft;

namespace snug::config {
namespace {

using json::Kind;

/// As Python's re.fullmatch. Errors name the field that the pattern came from.
bool matches_whole(const std::string& pattern, const std::string& name, const Field& origin) {
  const auto units = [](const std::string& text) {
    return reinterpret_cast<PCRE2_SPTR>(text.data());
  };
  const std::string limited = "(*LIMIT_MATCH=100000)(*LIMIT_HEAP=1024)" + pattern;
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(units(limited), limited.size(), PCRE2_ANCHORED | PCRE2_ENDANCHORED, &error,
                    &offset, nullptr),
      pcre2_code_free);
  if (!code) origin.reject("is no valid regular expression");
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const int result = pcre2_match(code.get(), units(name), name.size(), 0, 0, match.get(), nullptr);
  if (result < PCRE2_ERROR_NOMATCH) origin.reject("takes too many steps to match");
  return result >= 0;
}

bool is_on(const Field& field) {
  bool on = static_cast<bool>(field);
  if (field.is(Kind::Boolean)) field.read(on);
  if (field.is(Kind::List)) on = !field.items().empty();
  if (field.is(Kind::Object)) on = !field.keys().empty();
  return on;
}

/// Each variant of LoRA has a key that is off by default, so this refuses those to come as well.
void refuse_variants(const Field& config, const std::string& task_type) {
  const Names known{"alpha_pattern", "bias", "ensure_weight_tying", "exclude_modules",
                    "init_lora_weights", "layers_pattern", "layers_to_transform", "lora_alpha",
                    "lora_dropout", "modules_to_save", "peft_type", "r", "rank_pattern",
                    "target_modules", "task_type", "use_rslora",
                    // These change nothing in an adapter that is loaded, or nothing by themselves.
                    "auto_mapping", "base_model_name_or_path", "corda_config", "eva_config",
                    "fan_in_fan_out", "inference_mode", "loftq_config", "megatron_core",
                    "peft_version", "qalora_group_size", "revision", "runtime_config"};
  for (const auto& [key, only] : {std::pair{"peft_type", "LORA"}, {"task_type", task_type.c_str()}})
    if (config[key] && *only != 0 && !config[key].is(only))
      config[key].reject(
          std::format(R"(is "{}", but only "{}" is implemented)", config[key].string(), only));
  for (const std::string& key : config.keys())
    if (!known.contains(key) && is_on(config[key])) config[key].reject("is not implemented");
  const Field init = config["init_lora_weights"];
  if (init.is(Kind::String) && !init.is("gaussian") && !init.is("eva") && !init.is("orthogonal"))
    init.reject(std::format(R"(is "{}", which changes the base's weights and is not implemented)",
                            init.string()));
}

/// A string is a regular expression, and a list has names or their last parts.
bool lists(const Field& modules, const std::string& module) {
  if (modules.is(Kind::String)) return matches_whole(modules.string(), module, modules);
  return std::ranges::any_of(modules.one_or_many(),
                             [&](const Field& item) { return is_named(module, item.string()); });
}

bool is_in_chosen_block(const Field& config, const std::string& module) {
  const std::vector<Field> blocks = config["layers_to_transform"].one_or_many();
  std::string before;
  for (const Field& pattern : config["layers_pattern"].one_or_many())
    before += (before.empty() ? "" : "|") + pattern.string();
  return blocks.empty() || std::ranges::any_of(blocks, [&](const Field& block) {
           return matches_whole(std::format(R"(.*\.(?:{})\.{}\..*)",
                                            before.empty() ? "[^.]*" : before, block.integer(0)),
                                module, config["layers_pattern"]);
         });
}

bool is_target(const Field& config, const nn::Outline& outline, const std::string& module) {
  const Field targets = config["target_modules"];
  if (lists(config["exclude_modules"], module)) return false;
  if (targets.is("all-linear")) return outline.linear_layers.contains(module);
  if (targets.is(Kind::String)) return lists(targets, module);
  std::vector<std::string> names = targets ? std::vector<std::string>() : outline.usual_targets;
  for (const Field& item : targets.one_or_many()) names.push_back(item.string());
  if (std::ranges::count(names, module) > 0) return true;
  return std::ranges::any_of(names, [&](const auto& name) { return is_named(module, name); }) &&
         is_in_chosen_block(config, module);
}

/// PEFT compares bare ends here, and saves all that a module contains.
bool is_saved(const Field& config, const std::string& weight) {
  return std::ranges::any_of(config["modules_to_save"].one_or_many(), [&](const Field& item) {
    return weight.find(item.string() + '.') != std::string::npos;
  });
}

/// The first entry of rank_pattern or alpha_pattern that is for the layer, or else `usual`.
Field for_layer(const Field& patterns, const std::string& layer, const Field& usual) {
  for (const std::string& key : patterns.keys())
    if (matches_whole(R"((.*\.)?()" + key + ")", layer, patterns)) return patterns[key];
  return usual;
}

nn::Lora::Size size_of(const Field& rank, const Field& alpha) {
  nn::Lora::Size size;
  rank.read(size.rank, 1, most_rank);
  alpha.read(size.alpha, json::positive);
  return size;
}

nn::Lora read_config(const Field& config, const nn::Outline& outline, const Names& weights) {
  refuse_variants(config, outline.task_type);
  nn::Lora lora{.usual = size_of(config["r"], config["lora_alpha"])};
  config["use_rslora"].read(lora.rank_stabilized);
  config["lora_dropout"].read(lora.dropout, json::below_one);
  for (const std::string& weight : weights) {
    const std::string module = parent_of(weight);
    if (is_saved(config, weight)) {
      lora.trained.insert(weight);
    } else if (weight.ends_with(".weight") && is_target(config, outline, module)) {
      if (!outline.linear_layers.contains(module))
        config["target_modules"].reject(
            "takes in " + module +
            ", but adapters are implemented only for the blocks' linear layers");
      lora.layers[module] =
          size_of(for_layer(config["rank_pattern"], module, config["r"]),
                  for_layer(config["alpha_pattern"], module, config["lora_alpha"]));
    }
  }
  if (lora.layers.empty()) config["target_modules"].reject("names no layer of this model");
  enum class Biases : std::uint8_t { None, All, OfAdapted } biases{};
  config["bias"].choose(biases, {"none", "all", "lora_only"});
  for (const std::string& weight : weights)
    if (weight.ends_with(".bias") &&
        (biases == Biases::All ||
         (biases == Biases::OfAdapted && lora.layers.contains(parent_of(weight)))))
      lora.trained.insert(weight);
  return lora;
}

/// The base's weights in the file. It must hold the factors of just the layers of `lora`.
Names read_replaced(const Path& file, const nn::Lora& lora, const Names& weights) {
  Names held;
  for (const auto& [key, array] : data::open_safetensors(file).tensors)
    if (const auto name = nn::weight_of_peft(key)) held.insert(*name);
  const auto require = [&](const std::string& name) {
    if (!held.contains(name))
      throw InputError(std::format(
          R"({} lacks "{}", which its config calls for; is it an adapter for this model?)",
          file.string(), name));
  };
  for (const auto& [layer, size] : lora.layers)
    for (const auto factor : {nn::lora_down, nn::lora_up}) {
      require(layer + std::string(factor));
      held.erase(layer + std::string(factor));
    }
  for (const std::string& weight : lora.trained)
    if (weight.ends_with(".weight")) require(weight);
  for (const std::string& name : held)
    if (!weights.contains(name))
      throw InputError(
          std::format(R"({} holds "{}", which neither its config nor the model has a place for)",
                      file.string(), name));
  return held;
}

const char* hint_for(const Path& folder) {
  if (has_file(folder, "adapter")) return "; add /adapter to it";
  return has_file(folder, "adapter_model.bin") ? "; Snug reads no other format of weights" : "";
}

}  // namespace

PeftAdapter read_peft_adapter(const Path& folder, const nn::Outline& outline) {
  const std::array files{"adapter_config.json", "adapter_model.safetensors"};
  for (const char* name : files)
    if (!has_file(folder, name))
      throw InputError(std::format("model.lora.path is {}, which is no folder with an {}{}",
                                   folder.string(), name, hint_for(folder)));
  // To PEFT the head is a module of its own, even where it is tied.
  Names weights;
  if (outline.task_type == "CAUSAL_LM") weights.insert(nn::head_weight);
  for (const auto& [name, aliases] : outline.weights) weights.insert(name);

  PeftAdapter adapter{.weights = folder / files[1]};
  const std::string text = read_text(folder / files[0], json::largest_document);
  const bool keeps_tie = in_context((folder / files[0]).string(), [&] {
    const Field config = json::parse(text);
    adapter.lora = read_config(config, outline, weights);
    return is_on(config["ensure_weight_tying"]);
  });
  adapter.replaced = read_replaced(adapter.weights, adapter.lora, weights);
  if (outline.weights.contains(nn::head_weight)) return adapter;

  Names& trained = adapter.lora.trained;
  adapter.unties =
      !keeps_tie && (trained.contains(nn::head_weight) || trained.contains(outline.token_table));
  if (!adapter.unties)
    for (Names* names : {&trained, &adapter.replaced})
      if (names->erase(nn::head_weight) > 0) names->insert(outline.token_table);
  return adapter;
}

}  // namespace snug::config
