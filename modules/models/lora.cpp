module;
#include <algorithm>
#include <cmath>
#include <format>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

module snug.models;

import :family;

namespace snug::nn {
namespace {

using json::Field;

bool names(const std::string& target, const std::string& layer) {
  return layer == target || layer.ends_with('.' + target);
}

}  // namespace

void read_lora(const Field& field, Transformer& model) {
  field.allow({"rank", "alpha", "targets"});
  Lora& lora = model.lora.emplace();
  field["rank"].read(lora.rank, 1, most_width);
  field["alpha"].read(lora.alpha, json::positive);
  for (const Field& target : field["targets"].one_or_many())
    lora.targets.push_back(target.string());
  if (!field["targets"]) lora.targets = model.family->lora_targets;
  if (lora.targets.empty()) field["targets"].reject("must name a layer");

  model.settings["model.lora.rank"] = std::format("{}", lora.rank);
  model.settings["model.lora.alpha"] = std::format("{}", lora.alpha);
  std::string& list = model.settings["model.lora.targets"];
  for (const std::string& target : std::set(lora.targets.begin(), lora.targets.end()))
    list += (list.empty() ? "" : " ") + target;
}

TensorId Adapters::adapt(const std::string& layer, TensorId x, TensorId y) {
  layers_.push_back(layer);
  const auto names_this = [&](const std::string& target) { return names(target, layer); };
  if (std::ranges::none_of(lora_.targets, names_this)) return y;
  const Index in = graph_.type(x).shape[-1];
  const Index out = graph_.type(y).shape[-1];
  const TensorId down =
      graph_.parameter(layer + std::string(lora_down), {lora_.rank, in},
                       {Init::Law::Uniform, 1 / std::sqrt(static_cast<float>(in))});
  const TensorId up = graph_.parameter(layer + std::string(lora_up), {out, lora_.rank}, {});
  x = ops::scale(graph_, ops::linear(graph_, x, down, std::nullopt), lora_.scale());
  return ops::add(graph_, y, ops::linear(graph_, x, up, std::nullopt));
}

void Adapters::finish() {
  for (const std::string& target : lora_.targets) {
    if (std::ranges::any_of(layers_, [&](const auto& layer) { return names(target, layer); }))
      continue;
    std::set<std::string> kinds;
    for (const std::string& layer : layers_) kinds.insert(layer.substr(layer.rfind('.') + 1));
    std::string list;
    for (const std::string& kind : kinds) list += (list.empty() ? "" : ", ") + kind;
    throw InputError(std::format(
        R"(model.lora.targets: "{}" is no linear layer of a block, which has {})", target, list));
  }
  for (const TensorId id : graph_.persistent_tensors())
    if (!is_adapter(graph_.tensors()[id].name)) graph_.tensor(id).trainable = false;
}

}  // namespace snug::nn
