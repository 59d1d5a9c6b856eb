// Transformers' ResNetConfig and ResNetForImageClassification.
module;
#include <cstddef>
#include <format>
#include <optional>
#include <string>
#include <vector>

module snug.models;

import :family;

namespace snug::nn {
namespace {

std::vector<Index> read_sizes(ConfigReader& config, const char* key, std::vector<Index> sizes,
                              Index least, Index most) {
  if (const json::Field list = config[key]) {
    sizes.clear();
    for (const json::Field& item : list.items()) sizes.push_back(item.integer(least, most));
  }
  std::string text;
  for (const Index size : sizes) text += std::format("{}{}", text.empty() ? "" : " ", size);
  config.record(key, text);
  return sizes;
}

Transformer read(ConfigReader& config) {
  Transformer model{.pooling = ops::TokenPooling::Mean};
  model.image = {config.size("num_channels", 3), 224, 224};
  model.width = config.size("embedding_size", 64);
  model.activation = config.activation("hidden_act", "relu");
  const json::Field type = config["layer_type"];
  model.has_bottlenecks = !type || type.choice({"basic", "bottleneck"}) == 1;
  config.record("layer_type", model.has_bottlenecks ? "bottleneck" : "basic");
  model.strides_early = config.flag("downsample_in_bottleneck", false);
  const bool shrinks_first = config.flag("downsample_in_first_stage", false);
  const std::vector channels = read_sizes(config, "hidden_sizes", {256, 512, 1024, 2048},
                                          model.has_bottlenecks ? 4 : 1, most_width);
  const std::vector depths = read_sizes(config, "depths", {3, 4, 6, 3}, 1, most_blocks);
  if (depths.empty() || depths.size() != channels.size())
    config["depths"].reject("must have an item for each of hidden_sizes");
  for (Index stage = 0; stage < std::ssize(depths); ++stage) {
    model.blocks += depths[stage];
    if (model.blocks > most_blocks)
      config["depths"].reject(std::format("comes to more than {} blocks", most_blocks));
    for (Index place = 0; place < depths[stage]; ++place)
      model.residual_blocks.push_back(
          {stage, place, channels[stage], place == 0 && (stage > 0 || shrinks_first) ? 2 : 1});
  }
  config.ignore({"out_features", "out_indices", "stage_names"});
  return model;
}

TensorId convolve(Builder& builder, const std::string& name, TensorId x, Index out, Index kernel,
                  Index stride = 1) {
  return builder.batch_norm(name + ".normalization",
                            builder.convolution(name + ".convolution", x, out, kernel, stride));
}

TensorId embed(Builder& builder, TensorId image) {
  Graph& graph = builder.graph;
  TensorId x = channels_last(graph, {image});
  x = convolve(builder, "embedder.embedder", x, builder.model.width, 7, 2);
  x = ops::activation(graph, x, builder.model.activation);
  return ops::pool2d(graph, x, kernels::Pooling::Max, {{3, 2, 1}, {3, 2, 1}});
}

std::string block_name(const Transformer& model, Index block) {
  const ResidualBlock& described = model.residual_blocks[block];
  return std::format("{}.layers.{}", described.stage, described.place);
}

TensorId block(Builder& builder, const std::string& name, TensorId x) {
  Graph& graph = builder.graph;
  const Transformer& model = builder.model;
  const auto [stage, place, channels, stride] = model.residual_blocks[builder.block];
  // Within a block it is a ReLU, whatever hidden_act says.
  const auto relu = [&](TensorId y) {
    return ops::activation(graph, y, kernels::Activation::Relu);
  };
  TensorId y = x;
  if (graph.type(x).shape[-1] != channels || stride > 1)
    x = convolve(builder, name + ".shortcut", x, channels, 1, stride);
  if (model.has_bottlenecks) {
    const Index early = model.strides_early ? stride : 1;
    y = relu(convolve(builder, name + ".layer.0", y, channels / 4, 1, early));
    y = relu(convolve(builder, name + ".layer.1", y, channels / 4, 3, stride / early));
    y = convolve(builder, name + ".layer.2", y, channels, 1);
  } else {
    y = relu(convolve(builder, name + ".layer.0", y, channels, 3, stride));
    y = convolve(builder, name + ".layer.1", y, channels, 3);
  }
  return ops::activation(graph, ops::add(graph, y, x), model.activation);
}

TensorId classify(Builder& builder, TensorId x) {
  return builder.head_linear("classifier.1", x, builder.model.classes);
}

}  // namespace

Family resnet() {
  return {.model_type = "resnet",
          .class_name = "ResNet",
          .is_decoder = false,
          .read = read,
          .embed = embed,
          .block = block,
          .classify = classify,
          .block_name = block_name,
          .prefix = "resnet.",
          .blocks = "encoder.stages",
          .head = {"classifier.1"},
          .other_heads = {},
          .lora_targets = {"convolution"}};
}

}  // namespace snug::nn
