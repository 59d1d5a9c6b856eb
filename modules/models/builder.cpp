module;
#include <algorithm>
#include <cmath>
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

void check_input(const Transformer& model, const Shape& input, std::optional<Index> cache) {
  if (!model.image) {
    if (const Index length = cache.value_or(input[0]); length > model.positions)
      throw InputError(
          std::format("the sequences have {} tokens, but the model has only {} positions", length,
                      model.positions));
    return;
  }
  const bool takes_any_size = !model.residual_blocks.empty() && input.rank() == 3;
  if (takes_any_size ? input[0] != (*model.image)[0] : input != model.image)
    throw InputError(std::format("the images are {}, but the model takes {}", to_string(input),
                                 to_string(*model.image)));
}

Features head(Builder& builder, TensorId x) {
  Graph& graph = builder.graph;
  const Transformer& model = builder.model;
  const Family& family = *model.family;
  x = builder.needed_tokens(x);
  if (family.norm) x = family.norm(builder, family.final_norm, x);
  if (model.task == ModelTask::Language) return {x, builder.head_table(), model.logit_cap};
  graph.site().scope = "pooling";
  if (!graph.type(x).is_pooled) x = ops::pool_tokens(graph, x, model.pooling);
  if (model.task == ModelTask::Classify)
    return {family.classify ? family.classify(builder, x)
                            : builder.head_linear("score", x, model.classes, /*bias=*/false)};
  if (family.add_unused) family.add_unused(builder);
  return {model.normalizes ? ops::normalize(graph, x) : x};
}

}  // namespace

// Files of the bare model, which has no head, name their weights without the prefix.
void Builder::alias(TensorId id, const std::string& name) {
  graph.alias(id, name);
  graph.alias(id, model.family->prefix + name);
}

TensorId Builder::parameter(const std::string& name, const Shape& shape, Init init) {
  const TensorId id = graph.parameter(model.prefix() + name, shape, init);
  alias(id, name);
  return id;
}

std::vector<TensorId> Builder::token_table() {
  const std::string& name = model.family->token_table;
  Init init = normal();
  if (model.zero_padding) init.zero_row = model.padding;
  std::vector<TensorId> tiles = graph.tiled_parameter(
      model.prefix() + name, {model.vocabulary, model.width}, init, tile_rows);
  for (const TensorId tile : tiles) alias(tile, name);
  return tiles;
}

std::vector<TensorId> Builder::head_table() {
  const std::string name = "lm_head.weight";
  std::vector<TensorId> tiles =
      model.tie_head
          ? token_table()
          : graph.tiled_parameter(name, {model.vocabulary, model.width}, normal(), tile_rows);
  for (const TensorId tile : tiles) graph.alias(tile, name);
  graph.site().scope = "lm_head";
  return tiles;
}

TensorId Builder::linear(const std::string& name, TensorId x, Index out, bool bias, Init init) {
  graph.site().scope = name;
  const Index in = graph.type(x).shape[-1];
  const bool by_input = model.fan_in_fan_out;
  const TensorId weight =
      parameter(name + ".weight", by_input ? Shape{in, out} : Shape{out, in}, init);
  const TensorId y = ops::linear(
      graph, x, weight, bias ? std::optional(parameter(name + ".bias", {out}, {})) : std::nullopt,
      by_input ? ops::WeightLayout::InOut : ops::WeightLayout::OutIn);
  return adapters ? adapters->adapt(model.prefix() + name, x, y) : y;
}

TensorId Builder::convolution(const std::string& name, TensorId x, Index out, Index kernel,
                              Index stride) {
  graph.site().scope = name;
  const Init he{Init::Law::Normal, std::sqrt(2 / static_cast<float>(out * kernel * kernel))};
  const TensorId weight =
      parameter(name + ".weight", {out, graph.type(x).shape[-1], kernel, kernel}, he);
  const kernels::Slide slide{kernel, stride, kernel / 2};
  const TensorId y = ops::conv2d(graph, x, weight, std::nullopt, {slide, slide}, 1);
  return adapters ? adapters->adapt(model.prefix() + name, x, y, ops::Slides{slide, slide}) : y;
}

TensorId Builder::head_linear(const std::string& name, TensorId x, Index out, bool bias) {
  graph.site().scope = name;
  const TensorId weight =
      graph.parameter(name + ".weight", {out, graph.type(x).shape[-1]}, normal());
  return ops::linear(
      graph, x, weight,
      bias ? std::optional(graph.parameter(name + ".bias", {out}, {})) : std::nullopt);
}

TensorId Builder::batch_norm(const std::string& name, TensorId x) {
  graph.site().scope = name;
  const Shape channels{graph.type(x).shape[-1]};
  const auto buffer = [&](const char* leaf, const Shape& shape, DType dtype, float value) {
    const TensorId id = graph.buffer(model.prefix() + name + leaf, shape, dtype, {.scale = value});
    alias(id, name + leaf);
    return id;
  };
  const ops::Affine affine{parameter(name + ".weight", channels, {.scale = 1}),
                           parameter(name + ".bias", channels, {})};
  const ops::RunningMoments running{buffer(".running_mean", channels, DType::F32, 0),
                                    buffer(".running_var", channels, DType::F32, 1),
                                    buffer(".num_batches_tracked", {}, DType::I64, 0)};
  const bool measures = mode_ == Mode::Train && !model.freezes_statistics;
  return (measures ? ops::batch_norm : ops::batch_norm_fixed)(graph, x, affine, running);
}

TensorId layer_norm(Builder& builder, const std::string& name, TensorId x) {
  const Transformer& model = builder.model;
  builder.graph.site().scope = name;
  const ops::Affine affine{builder.parameter(name + ".weight", {model.width}, {.scale = 1}),
                           builder.parameter(name + ".bias", {model.width}, {}),
                           model.norm_epsilon};
  if (name.ends_with("LayerNorm")) {  // as the first BERT files have them
    builder.alias(affine.weight, name + ".gamma");
    builder.alias(affine.bias, name + ".beta");
  }
  return ops::layer_norm(builder.graph, x, affine);
}

TensorId Builder::needed_tokens(TensorId x) {
  const bool reads_one = model.task != ModelTask::Language &&
                         model.pooling != ops::TokenPooling::Mean && !graph.type(x).is_pooled;
  return reads_one && block + 1 >= model.blocks ? ops::pool_tokens(graph, x, model.pooling) : x;
}

TensorId Builder::attention(const std::string& name, TensorId qkv) {
  graph.site().scope = name;
  const kernels::Attention shape{.length = cache_.value_or(graph.type(qkv).shape[0]),
                                 .heads = model.heads,
                                 .head_width = model.head_width,
                                 .scale = model.attention_scale,
                                 .group = model.heads / model.key_heads,
                                 .window = model.attention[block].window,
                                 .causal = model.is_decoder()};
  if (cache_) return ops::cached_attention(graph, qkv, shape);
  return ops::attention(graph, qkv, shape, mode_ == Mode::Train ? model.attention_dropout : 0);
}

TensorId Builder::dropout(TensorId x, float probability) {
  return ops::dropout(graph, x, mode_ == Mode::Train ? probability : 0);
}

Features transformer(Graph& graph, Mode mode, const Transformer& model, TensorId input,
                     std::optional<Index> cache) {
  check_input(model, graph.type(input).shape, cache);
  Builder builder(graph, mode, model, cache);
  const Family& family = *model.family;
  graph.begin_layer("embedding", "embedding");
  TensorId x = family.embed(builder, input);
  for (; builder.block < model.blocks; ++builder.block) {
    const std::string name = family.blocks + '.' +
                             (family.block_name ? family.block_name(model, builder.block)
                                                : std::to_string(builder.block));
    graph.begin_layer(name, "block");
    x = family.block(builder, name, x);
  }
  graph.begin_layer("head", "head");
  Features features = head(builder, x);
  if (builder.adapters) builder.adapters->finish();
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
