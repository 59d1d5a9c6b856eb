// Transformers' ViTConfig and ViTForImageClassification, with the names that its files have.
module;
#include <format>
#include <optional>
#include <string>
#include <vector>

module snug.models;

import :bert_like;
import :family;

namespace snug::nn {
namespace {

constexpr BlockNames names{.projections = {".attention.attention.query", ".attention.attention.key",
                                           ".attention.attention.value"},
                           .attention_output = ".attention.output.dense",
                           .attention_norm = ".layernorm_before",
                           .expansion = ".intermediate.dense",
                           .contraction = ".output.dense",
                           .mlp_norm = ".layernorm_after"};

Layer::Pair read_sides(ConfigReader& config, const char* key, Index otherwise) {
  const Layer::Pair sides =
      config[key] ? read_pair(config[key], 1) : Layer::Pair{otherwise, otherwise};
  config.record(key, std::format("{}x{}", sides[0], sides[1]));
  return sides;
}

Transformer read(ConfigReader& config) {
  Transformer model = read_block_keys(config, 0);
  const auto [height, width] = read_sides(config, "image_size", 224);
  model.image = {config.size("num_channels", 3), height, width};
  model.patch = read_sides(config, "patch_size", 16);
  model.qkv_bias = config.flag("qkv_bias", true);
  if (config["head_dim"] && config["head_dim"].whole() != model.head_width)
    config["head_dim"].reject("is not hidden_size over the heads, which is not implemented");
  config.ignore({"encoder_stride", "pooler_act", "pooler_output_size"});
  return model;
}

TensorId embed(Builder& builder, TensorId image) {
  Graph& graph = builder.graph;
  const Transformer& model = builder.model;
  const auto [down, across] = model.patch;
  const std::string projection = "embeddings.patch_embeddings.projection";
  const TensorId weight = builder.parameter(
      projection + ".weight", {model.width, (*model.image)[0], down, across}, builder.normal());
  const TensorId bias = builder.parameter(projection + ".bias", {model.width}, {});
  TensorId x = ops::conv2d(graph, channels_last(graph, {image}), weight, bias,
                           {{down, down}, {across, across}}, 1);
  x = ops::with_class_token(
      graph, x, builder.parameter("embeddings.cls_token", {1, 1, model.width}, builder.normal()));
  const TensorId positions = builder.parameter("embeddings.position_embeddings",
                                               graph.type(x).shape.with_front(1), builder.normal());
  return builder.dropout(ops::add_positions(graph, x, positions, builder.samples()),
                         model.embedding_dropout);
}

TensorId block(Builder& builder, const std::string& name, TensorId x) {
  x = add_attention(builder, name, names, layer_norm(builder, name + names.attention_norm, x), x,
                    builder.model.residual_dropout);
  return add_mlp(builder, name, names, layer_norm(builder, name + names.mlp_norm, x), x);
}

TensorId classify(Builder& builder, TensorId x) {
  return builder.head_linear("classifier", x, builder.model.classes);
}

}  // namespace

Family vit() {
  return {.model_type = "vit",
          .class_name = "ViT",
          .is_decoder = false,
          .read = read,
          .embed = embed,
          .block = block,
          .norm = layer_norm,
          .classify = classify,
          .prefix = "vit.",
          .blocks = "encoder.layer",
          .final_norm = "layernorm",
          .head = {"classifier"},
          .other_heads = {"pooler.", "decoder.", "embeddings.mask_token"},
          .lora_targets = {"query", "value"}};
}

}  // namespace snug::nn
