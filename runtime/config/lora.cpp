// The keys of model.lora, resolved to layers and weights.
module;
#include <algorithm>
#include <boost/json/value.hpp>
#include <filesystem>
#include <format>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <utility>
#include <vector>

module snug.config;

import snug.hub;
import :locate;
import :peft;

namespace snug::config {
namespace {

constexpr const char* all_linear = "all-linear";

template <class Words>
std::string joined(const Words& words, const char* separator) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : separator) + word;
  return text;
}

Names leaves_of(const Names& layers) {
  Names leaves;
  for (const std::string& layer : layers) leaves.insert(leaf_of(layer));
  return leaves;
}

Names layers_of(const nn::Lora& lora) {
  const auto names = std::views::keys(lora.layers);
  return {names.begin(), names.end()};
}

std::vector<std::string> read_targets(const Field& field, const nn::Outline& outline) {
  if (!field) return outline.usual_targets;
  const Names kinds = leaves_of(outline.linear_layers);
  std::vector<std::string> targets;
  for (const Field& item : field.one_or_many()) {
    if (item.is(all_linear)) return {kinds.begin(), kinds.end()};
    const std::string& target = targets.emplace_back(item.string());
    if (std::ranges::none_of(outline.linear_layers,
                             [&](const std::string& layer) { return is_named(layer, target); }))
      throw InputError(std::format(
          R"({}: "{}" is no linear layer of a block, which has {}; "{}" takes them all, and )"
          "model.lora.train takes other weights",
          field.where(), target, joined(kinds, ", "), all_linear));
  }
  if (targets.empty()) field.reject("must name a layer");
  return targets;
}

/// As in PEFT, a layer that trains in full gets no adapter.
template <class Targets>
Names layers_named(const Targets& targets, const nn::Outline& outline, const Names& trained) {
  Names layers;
  for (const std::string& layer : outline.linear_layers)
    if (!trained.contains(layer + ".weight") &&
        std::ranges::any_of(targets, [&](const auto& target) { return is_named(layer, target); }))
      layers.insert(layer);
  return layers;
}

/// A pattern is one of a weight's names, as in model.freeze, or its module's, as in PEFT.
Names read_trained(const Field& field, const nn::Outline& outline) {
  Names trained;
  for (const Field& item : field.one_or_many()) {
    const std::string pattern = item.string();
    const auto matches = [&](const std::string& name) {
      return matches_glob(pattern, name) || is_named(parent_of(name), pattern);
    };
    bool matched = false;
    for (const auto& [name, aliases] : outline.weights)
      if (matches(name) || std::ranges::any_of(aliases, matches)) {
        trained.insert(name);
        matched = true;
      }
    if (matched) continue;
    const auto names = std::views::keys(outline.weights);
    throw InputError(std::format(R"({}: "{}" matches no weight; {})", field.where(), pattern,
                                 suggest(pattern, std::vector(names.begin(), names.end()))));
  }
  return trained;
}

nn::Lora new_lora(const Field& field, const nn::Outline& outline) {
  nn::Lora lora{.trained = read_trained(field["train"], outline)};
  field["rank"].read(lora.usual.rank, 1, most_rank);
  field["alpha"].read(lora.usual.alpha, json::positive);
  for (const std::string& layer :
       layers_named(read_targets(field["targets"], outline), outline, lora.trained))
    lora.layers[layer] = lora.usual;
  if (lora.layers.empty())
    field["train"].reject("takes in every target, so no adapter is left; leave model.lora out");
  return lora;
}

/// The run may repeat what the adapter says, and may train further weights.
void reconcile(const Field& field, const nn::Outline& outline, nn::Lora& lora) {
  const auto conflict = [&](const char* key, const std::string& has) {
    field[key].reject(
        std::format("conflicts with the adapter in model.lora.path, which {}; leave it out", has));
  };
  if (field["rank"] && field["rank"].integer(1) != lora.usual.rank)
    conflict("rank", std::format("has rank {}", lora.usual.rank));
  if (field["alpha"] && field["alpha"].number(json::positive) != lora.usual.alpha)
    conflict("alpha", std::format("has alpha {}", lora.usual.alpha));
  if (field["train"]) {
    const Names trained = read_trained(field["train"], outline);
    for (const std::string& weight : lora.trained)
      if (!trained.contains(weight) && !outline.head.contains(weight) &&
          weight.ends_with(".weight"))
        conflict("train", "also trains " + weight);
    for (const std::string& layer : layers_of(lora))
      if (trained.contains(layer + ".weight")) conflict("train", "adapts " + layer);
    lora.trained = trained;
  }
  if (field["targets"] && layers_of(lora) != layers_named(read_targets(field["targets"], outline),
                                                          outline, lora.trained))
    conflict("targets", std::format("adapts {} layers ({})", lora.layers.size(),
                                    joined(leaves_of(layers_of(lora)), ", ")));
}

/// The shortest way to name the adapted layers.
std::vector<std::string> targets_of(const nn::Lora& lora, const nn::Outline& outline) {
  const Names layers = layers_of(lora);
  const Names leaves = leaves_of(layers);
  const Names& names = layers_named(leaves, outline, lora.trained) == layers ? leaves : layers;
  return {names.begin(), names.end()};
}

void record(const nn::Lora& lora, const std::vector<std::string>& targets, Settings& settings) {
  settings["model.lora.rank"] = std::format("{}", lora.usual.rank);
  settings["model.lora.alpha"] = std::format("{}", lora.usual.alpha);
  settings["model.lora.targets"] = joined(Names(targets.begin(), targets.end()), " ");
  if (lora.dropout > 0) settings["model.lora.dropout"] = std::format("{}", lora.dropout);
  if (!lora.trained.empty()) settings["model.lora.train"] = joined(lora.trained, " ");
  std::vector<std::string> scaling;
  if (lora.rank_stabilized) scaling.emplace_back("rslora");
  for (const auto& [layer, size] : lora.layers)
    if (size != lora.usual)
      scaling.push_back(std::format("{}={}/{}", layer, size.alpha, size.rank));
  if (!scaling.empty()) settings["model.lora.scaling"] = joined(scaling, " ");
}

void untie(const Field& own, json::LazyObject& config, Transformer& model) {
  constexpr const char* key = "tie_word_embeddings";
  if (own[key])
    own[key].reject("conflicts with the adapter, which has the token table and the head apart");
  config.set(key, false);
  model.settings[std::string("model.config.") + key] = "false";
  model.tie_head = false;
}

}  // namespace

void read_lora(const Field& keys, const std::optional<std::string>& base, json::LazyObject& config,
               Transformer& model) {
  const Field field = keys["lora"];
  field.allow({"rank", "alpha", "dropout", "targets", "train", "path"});
  nn::Outline outline = nn::outline_of(model);
  nn::Lora lora;
  Names saved;
  if (field["path"]) {
    PeftAdapter adapter =
        read_peft_adapter(locate(field["path"], hub::Part::Adapter).path, outline);
    if (adapter.unties) {
      untie(keys["config"], config, model);
      outline = nn::outline_of(model);
      model.adapter.untied_table = outline.token_table;
    }
    model.adapter.start = std::move(adapter.weights);
    saved = std::move(adapter.replaced);
    lora = std::move(adapter.lora);
    reconcile(field, outline, lora);
  } else {
    lora = new_lora(field, outline);
  }
  lora.trained.insert(outline.head.begin(), outline.head.end());
  field["dropout"].read(lora.dropout, json::below_one);
  saved.insert(lora.trained.begin(), lora.trained.end());
  const std::vector<std::string> targets =
      field["path"] ? targets_of(lora, outline) : read_targets(field["targets"], outline);
  record(lora, targets, model.settings);
  model.lora = std::move(lora);
  describe_adapter(model, outline, targets, saved, base);
}

}  // namespace snug::config
