module;
#include <algorithm>
#include <cmath>
#include <format>
#include <optional>
#include <set>
#include <string>
#include <vector>

module snug.models;

import :family;

namespace snug::nn {
namespace {

/// Of the token table and the head. It never depends on the budget, since it orders sums.
constexpr Index tile_rows = 2048;

bool names(const std::string& target, const std::string& layer) {
  return layer == target || layer.ends_with('.' + target);
}

}  // namespace

// Files of the bare model, which has no head, name their weights without the prefix.
TensorId Decoder::parameter(const std::string& name, const Shape& shape, Init init) {
  const TensorId id = graph.parameter(model.family->prefix + name, shape, init);
  graph.alias(id, name);
  return id;
}

std::vector<TensorId> Decoder::token_table() {
  const std::string& name = model.family->token_table;
  std::vector<TensorId> tiles = graph.tiled_parameter(
      model.family->prefix + name, {model.vocabulary, model.width}, normal(), tile_rows);
  for (const TensorId tile : tiles) graph.alias(tile, name);
  return tiles;
}

std::vector<TensorId> Decoder::head_table() {
  const std::string name = "lm_head.weight";
  std::vector<TensorId> tiles =
      model.tie_head
          ? token_table()
          : graph.tiled_parameter(name, {model.vocabulary, model.width}, normal(), tile_rows);
  for (const TensorId tile : tiles) graph.alias(tile, name);
  graph.site().scope = "lm_head";
  return tiles;
}

TensorId Decoder::linear(const std::string& name, TensorId x, Index out, bool bias, Init init) {
  graph.site().scope = name;
  const Index in = graph.type(x).shape[-1];
  const bool by_input = model.fan_in_fan_out;
  const TensorId weight =
      parameter(name + ".weight", by_input ? Shape{in, out} : Shape{out, in}, init);
  const TensorId y = ops::linear(
      graph, x, weight, bias ? std::optional(parameter(name + ".bias", {out}, {})) : std::nullopt,
      by_input ? ops::WeightLayout::InOut : ops::WeightLayout::OutIn);

  const std::string& layer = linear_layers_.emplace_back(model.family->prefix + name);
  const auto names_this = [&](const std::string& target) { return names(target, layer); };
  if (!model.lora || std::ranges::none_of(model.lora->targets, names_this)) return y;
  return ops::add(graph, y, adapter(layer, x, out));
}

TensorId Decoder::adapter(const std::string& name, TensorId x, Index out) {
  const Index in = graph.type(x).shape[-1];
  const Index rank = model.lora->rank;
  const TensorId down =
      graph.parameter(name + std::string(lora_down), {rank, in},
                      {Init::Law::Uniform, 1 / std::sqrt(static_cast<float>(in))});
  const TensorId up = graph.parameter(name + std::string(lora_up), {out, rank}, {});
  x = ops::scale(graph, ops::linear(graph, x, down, std::nullopt), model.lora->scale());
  return ops::linear(graph, x, up, std::nullopt);
}

TensorId Decoder::attention(const std::string& name, TensorId qkv) {
  graph.site().scope = name;
  const kernels::Attention shape{
      .length = cache_.value_or(graph.type(qkv).shape[0]),
      .heads = model.heads,
      .head_width = model.head_width,
      .scale = model.scale_attention ? 1 / std::sqrt(static_cast<float>(model.head_width)) : 1,
      .group = model.heads / model.key_heads};
  if (cache_) return ops::cached_attention(graph, qkv, shape);
  return ops::attention(graph, qkv, shape, mode_ == Mode::Train ? model.attention_dropout : 0);
}

TensorId Decoder::dropout(TensorId x, float probability) {
  return ops::dropout(graph, x, mode_ == Mode::Train ? probability : 0);
}

void Decoder::finish_lora() {
  for (const std::string& target : model.lora->targets) {
    if (std::ranges::any_of(linear_layers_,
                            [&](const auto& layer) { return names(target, layer); }))
      continue;
    std::set<std::string> kinds;
    for (const std::string& layer : linear_layers_)
      kinds.insert(layer.substr(layer.rfind('.') + 1));
    std::string list;
    for (const std::string& kind : kinds) list += (list.empty() ? "" : ", ") + kind;
    throw InputError(std::format(
        R"(model.lora.targets: "{}" is no linear layer of a block, which has {})", target, list));
  }
  for (const TensorId id : graph.persistent_tensors())
    if (!is_adapter(graph.tensors()[id].name)) graph.tensor(id).trainable = false;
}

Features transformer(Graph& graph, Mode mode, const Transformer& model, TensorId tokens,
                     std::optional<Index> cache) {
  if (const Index length = cache.value_or(graph.type(tokens).shape[0]); length > model.positions)
    throw InputError(
        std::format("the sequences have {} tokens, but the model has only {} positions", length,
                    model.positions));
  Decoder decoder(graph, mode, model, cache);
  const Family& family = *model.family;
  graph.begin_layer("embedding", "embedding");
  TensorId x = family.embed(decoder, tokens);
  for (Index index = 0; index < model.blocks; ++index) {
    const std::string name = std::format("{}.{}", family.blocks, index);
    graph.begin_layer(name, "block");
    x = family.block(decoder, name, x);
  }
  graph.begin_layer("head", "head");
  Features features{family.norm(decoder, family.final_norm, x), decoder.head_table()};
  if (model.lora) decoder.finish_lora();
  return features;
}

}  // namespace snug::nn
