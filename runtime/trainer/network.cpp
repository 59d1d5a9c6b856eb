module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <variant>
#include <vector>

module snug.trainer;

import snug.config;
import snug.nn;

namespace snug {
namespace {

using config::LayerType;

nn::Transformer transformer_of(const config::Transformer& model) {
  static_assert(static_cast<int>(config::Activation::GeluTanh) ==
                    static_cast<int>(kernels::Activation::GeluTanh) &&
                static_cast<int>(config::Activation::Sigmoid) ==
                    static_cast<int>(kernels::Activation::Sigmoid));
  std::optional<nn::Lora> lora;
  if (model.lora) lora = {model.lora->rank, model.lora->scale(), model.lora->targets};
  return {.family = static_cast<nn::Transformer::Family>(model.family),
          .vocabulary = model.vocabulary,
          .positions = model.positions,
          .width = model.width,
          .blocks = model.blocks,
          .heads = model.heads,
          .key_heads = model.key_heads,
          .head_width = model.head_width,
          .inner_width = model.inner_width,
          .activation = static_cast<kernels::Activation>(model.activation),
          .embedding_dropout = model.embedding_dropout,
          .attention_dropout = model.attention_dropout,
          .residual_dropout = model.residual_dropout,
          .norm_epsilon = model.norm_epsilon,
          .init_deviation = model.init_deviation,
          .scale_attention = model.scale_attention,
          .tie_head = model.tie_head,
          .attention_bias = model.attention_bias,
          .mlp_bias = model.mlp_bias,
          .frequencies = model.frequencies,
          .padding = model.padding,
          .lora = lora};
}

ops::Slides slides_of(const config::Layer& layer) {
  return {{layer.kernel[0], layer.stride[0], layer.padding[0]},
          {layer.kernel[1], layer.stride[1], layer.padding[1]}};
}

/// oneDNN takes memory in proportion to an image's width as soon as the graph is built.
void check_image(const Shape& shape) {
  constexpr Index widest = 1 << 18;
  if (shape.rank() == 3 && shape[-1] > widest)
    throw InputError("its input is " + to_string(shape) + ", but may be at most " +
                     std::to_string(widest) + " wide");
}

/// A residual's `inputs` are what its own layers and its shortcut have made.
nn::Value apply(nn::Layer builder, const config::Layer& layer, std::span<const nn::Value> inputs) {
  using kernels::Activation;
  const nn::Value x = inputs.front();
  switch (layer.type) {
    case LayerType::Linear:
      return builder.linear(x, layer.out, layer.bias);
    case LayerType::Conv2d:
      return builder.conv2d(x, layer.out, slides_of(layer), layer.groups, layer.bias);
    case LayerType::Relu:
      return builder.activation(x, Activation::Relu);
    case LayerType::Gelu:
      return builder.activation(x, Activation::Gelu);
    case LayerType::Silu:
      return builder.activation(x, Activation::Silu);
    case LayerType::Tanh:
      return builder.activation(x, Activation::Tanh);
    case LayerType::Sigmoid:
      return builder.activation(x, Activation::Sigmoid);
    case LayerType::Flatten:
      return builder.flatten(x);
    case LayerType::LayerNorm:
      return builder.layer_norm(x);
    case LayerType::BatchNorm:
      return builder.batch_norm(x);
    case LayerType::GroupNorm:
      return builder.group_norm(x, layer.groups);
    case LayerType::Dropout:
      return builder.dropout(x, layer.p);
    case LayerType::MaxPool2d:
      return builder.pool2d(x, kernels::Pooling::Max, slides_of(layer));
    case LayerType::AvgPool2d:
      return builder.pool2d(x, kernels::Pooling::Mean, slides_of(layer));
    case LayerType::GlobalAvgPool:
      return builder.global_avg_pool(x);
    case LayerType::Residual:
      return builder.add(x, inputs.back());
    case LayerType::Concat:
      return builder.concat(inputs, layer.axis);
    case LayerType::Sum:
      break;
  }
  return builder.sum(inputs);
}

/// `prefix` starts the names of these layers, and `owner_prefix` those of their weights.
nn::Value build_layers(Graph& graph, nn::Mode mode, const std::vector<config::Layer>& layers,
                       nn::Value x, const std::string& prefix, const std::string& owner_prefix) {
  std::vector<std::string> owners;
  for (std::size_t index = 0; index < layers.size(); ++index) {
    const config::Layer& layer = layers[index];
    const std::string name = prefix + std::to_string(index);
    const std::string owner = layer.shares_back > 0 ? owners[index - layer.shares_back]
                                                    : owner_prefix + std::to_string(index);
    owners.push_back(owner);
    if (prefix.empty()) graph.begin_layer(name, layer.type_name);
    x = build_layer(graph, mode, layer, {&x, 1}, name, owner);
  }
  return x;
}

}  // namespace

nn::Value build_layer(Graph& graph, nn::Mode mode, const config::Layer& layer,
                      std::span<const nn::Value> inputs, const std::string& name,
                      const std::string& owner) {
  std::vector<nn::Value> operands(inputs.begin(), inputs.end());
  if (layer.type == LayerType::Residual)
    operands = {
        build_layers(graph, mode, layer.layers, inputs[0], name + ".layers.", owner + ".layers."),
        build_layers(graph, mode, layer.shortcut, inputs[0], name + ".shortcut.",
                     owner + ".shortcut.")};
  try {
    if (layer.type == LayerType::Conv2d) check_image(nn::shape_of(graph, inputs[0]));
    return apply(nn::Layer(graph, mode, name, owner), layer, operands);
  } catch (const InputError& error) {
    throw InputError(layer.origin + " (layer " + name + ", " + layer.type_name +
                     "): " + error.what());
  }
}

const config::Layer* final_activation(const config::Model& model) {
  using enum LayerType;
  const auto* sequential = std::get_if<config::Sequential>(&model.family);
  if (sequential == nullptr) return nullptr;
  for (const config::Layer& layer : sequential->layers | std::views::reverse) {
    if (std::ranges::count(std::array{Relu, Gelu, Silu, Tanh, Sigmoid}, layer.type) > 0)
      return &layer;
    if (layer.type != Flatten && layer.type != Dropout) break;
  }
  return nullptr;
}

Network network_of(const config::Model& model, const Shape& input, std::optional<Index> cache) {
  if (const auto* described = std::get_if<config::Transformer>(&model.family))
    return {.inputs = {{input, described->vocabulary}},
            .build =
                [described, cache](Graph& graph, nn::Mode mode, std::span<const TensorId> tokens) {
                  return nn::transformer(graph, mode, transformer_of(*described), tokens[0], cache);
                },
            .classifies_each_position = true};
  return {.inputs = {{input}},
          .build = [&model](Graph& graph, nn::Mode mode, std::span<const TensorId> x) {
            const auto& layers = std::get<config::Sequential>(model.family).layers;
            return NetworkOutput{
                nn::channels_first(graph, build_layers(graph, mode, layers, {x[0]}, "", ""))};
          }};
}

}  // namespace snug
