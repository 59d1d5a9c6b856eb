module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

module snug.config;

import :field;
import :json;

namespace snug::config {
namespace {

constexpr Index most_layers = 10'000;  // planning takes about 20 KiB for each

/// A number for both axes, or [down, across].
void read_pair(const Field& field, Layer::Pair& pair, Index least) {
  if (!field) return;
  const std::vector<Field> items = field.one_or_many();
  if (items.empty() || items.size() > 2) field.reject("must be a number, or a list of two");
  pair = {items.front().integer(least, 1 << 16), items.back().integer(least, 1 << 16)};
}

void read_window(const Field& field, Layer& layer) {
  if (!field["kernel"]) field["kernel"].reject("is required");
  read_pair(field["kernel"], layer.kernel, 1);
  if (layer.type != LayerType::Conv2d) layer.stride = layer.kernel;
  read_pair(field["stride"], layer.stride, 1);
  read_pair(field["padding"], layer.padding, 0);
}

/// Adds to the `count` of the whole model's layers, before they are made.
void count_layers(const Field& field, Index more, Index& count) {
  count += more;
  if (count > most_layers)
    field.reject("brings the model to more than " + std::to_string(most_layers) + " layers");
}

std::vector<Layer> read_layers(const Field& list, Index& count);

Layer read_layer(const Field& field, LayerType type, Index& count) {
  count_layers(field, 1, count);
  Layer layer{.type = type, .type_name = field["type"].string(), .origin = field.where()};
  switch (type) {
    case LayerType::Linear:
      field.allow({"type", "out", "bias"});
      layer.out = field["out"].integer(1);
      break;
    case LayerType::Conv2d:
      field.allow({"type", "out", "kernel", "stride", "padding", "groups", "bias"});
      layer.out = field["out"].integer(1);
      field["groups"].read(layer.groups, 1);
      read_window(field, layer);
      break;
    case LayerType::MaxPool2d:
    case LayerType::AvgPool2d:
      field.allow({"type", "kernel", "stride", "padding"});
      read_window(field, layer);
      break;
    case LayerType::GroupNorm:
      field.allow({"type", "groups"});
      layer.groups = field["groups"].integer(1);
      break;
    case LayerType::Dropout:
      field.allow({"type", "p"});
      field["p"].read(layer.p, probability);
      break;
    case LayerType::Residual:
      field.allow({"type", "layers", "shortcut"});
      layer.layers = read_layers(field["layers"], count);
      if (field["shortcut"] && !field["shortcut"].items().empty())
        layer.shortcut = read_layers(field["shortcut"], count);
      break;
    case LayerType::Concat:
      field.allow({"type", "axis"});
      field["axis"].read(layer.axis, -Shape::max_rank);
      break;
    default:
      field.allow({"type"});
  }
  field["bias"].read(layer.bias);
  return layer;
}

std::vector<Layer> read_repeat(const Field& field, Index& count) {
  field.allow({"type", "times", "layers", "share"});
  const Index times = field["times"].integer(1);
  const Index before = count;
  std::vector<Layer> body = read_layers(field["layers"], count);
  count_layers(field, (times - 1) * (count - before), count);
  bool share = false;
  field["share"].read(share);
  if (times == 1) return body;

  std::vector<Layer> layers = body;
  if (share)
    for (Layer& layer : body) layer.shares_back = body.size();
  for (Index copy = 1; copy < times; ++copy) layers.insert(layers.end(), body.begin(), body.end());
  return layers;
}

/// In the order of LayerType up to its joins, and then `more`.
std::vector<std::string> layer_types(const std::vector<std::string>& more) {
  std::vector<std::string> types{
      "linear",     "conv2d",  "relu",       "gelu",       "silu",
      "tanh",       "sigmoid", "flatten",    "layer_norm", "batch_norm",
      "group_norm", "dropout", "max_pool2d", "avg_pool2d", "global_avg_pool",
      "residual"};
  types.insert(types.end(), more.begin(), more.end());
  return types;
}

std::vector<Layer> read_layers(const Field& list, Index& count) {
  const std::vector<std::string> types = layer_types({"repeat"});
  std::vector<Layer> layers;
  for (const Field& field : list.items()) {
    const std::size_t type = field["type"].choice(types);
    if (types[type] == "repeat")
      std::ranges::move(read_repeat(field, count), std::back_inserter(layers));
    else
      layers.push_back(read_layer(field, static_cast<LayerType>(type), count));
  }
  if (layers.empty()) list.reject("must hold at least one layer");
  return layers;
}

Sequential read_sequential(const Field& model) {
  model.allow({"type", "input", "layers", "weights", "freeze"});
  std::vector<Index> extents;
  for (const Field& extent : model["input"].items()) extents.push_back(extent.integer(1));
  if (extents.empty() || extents.size() >= Shape::max_rank)
    model["input"].reject("must have 1 to " + std::to_string(Shape::max_rank - 1) + " axes");
  Index count = 0;
  return {Shape(extents), read_layers(model["layers"], count)};
}

}  // namespace

Layer parse_layer(std::string_view text, const std::string& origin) {
  const Json document = parse_json(text);
  const Path no_folder;
  const Field field(&document, origin, no_folder);
  const std::size_t type = field["type"].choice(layer_types({"sum", "concat"}));
  Index count = 0;
  return read_layer(field, static_cast<LayerType>(type), count);
}

Model read_model(const Field& model) {
  if (!model) model.reject("is required");
  Model result;
  if (model["type"].choice({"sequential", "transformer"}) == 0) {
    result.family = read_sequential(model);
  } else {
    result.weights = result.family.emplace<Transformer>(read_transformer(model)).folder;
  }
  if (model["weights"]) result.weights = model["weights"].path();
  for (const Field& pattern : model["freeze"].one_or_many())
    result.freeze.push_back(pattern.string());
  return result;
}

}  // namespace snug::config
