module;
#include <algorithm>
#include <format>
#include <optional>
#include <string>
#include <vector>

module snug.models;

import :family;

namespace snug::nn {
namespace {

/// Of the token table and the head. It never depends on the budget, since it orders sums.
constexpr Index tile_rows = 2048;

}  // namespace

// Files of the bare model, which has no head, name their weights without the prefix.
TensorId Decoder::parameter(const std::string& name, const Shape& shape, Init init) {
  const TensorId id = graph.parameter(model.family->prefix + name, shape, init);
  graph.alias(id, name);
  return id;
}

std::vector<TensorId> Decoder::token_table() {
  const std::string& name = model.family->token_table;
  Init init = normal();
  if (model.zero_padding) init.zero_row = model.padding;
  std::vector<TensorId> tiles = graph.tiled_parameter(
      model.family->prefix + name, {model.vocabulary, model.width}, init, tile_rows);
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
  return adapters ? adapters->adapt(model.family->prefix + name, x, y) : y;
}

TensorId Decoder::attention(const std::string& name, TensorId qkv) {
  graph.site().scope = name;
  const kernels::Attention shape{.length = cache_.value_or(graph.type(qkv).shape[0]),
                                 .heads = model.heads,
                                 .head_width = model.head_width,
                                 .scale = model.attention_scale,
                                 .group = model.heads / model.key_heads,
                                 .window = model.attention[block].window};
  if (cache_) return ops::cached_attention(graph, qkv, shape);
  return ops::attention(graph, qkv, shape, mode_ == Mode::Train ? model.attention_dropout : 0);
}

TensorId Decoder::dropout(TensorId x, float probability) {
  return ops::dropout(graph, x, mode_ == Mode::Train ? probability : 0);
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
  for (; decoder.block < model.blocks; ++decoder.block) {
    const std::string name = std::format("{}.{}", family.blocks, decoder.block);
    graph.begin_layer(name, "block");
    x = family.block(decoder, name, x);
  }
  graph.begin_layer("head", "head");
  Features features{family.norm(decoder, family.final_norm, x), decoder.head_table(),
                    model.logit_cap};
  if (decoder.adapters) decoder.adapters->finish();
  return features;
}

Index Transformer::reusable_tokens(Index held, Index shared, Index length) const {
  const auto is_stale = [&](const BlockAttention& block) {
    const bool overwritten = shared < held && held > block.window;
    return overwritten ||
           (block.rotation && block.rotation->is_long(held) != block.rotation->is_long(length));
  };
  return std::ranges::any_of(attention, is_stale) ? 0 : shared;
}

}  // namespace snug::nn
