// Layers as a run file describes them, and as a snapshot records them.
module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <format>
#include <initializer_list>
#include <iterator>
#include <map>
#include <string>
#include <vector>

module snug.models;

namespace snug::nn {
namespace {

using json::Field;

constexpr Index most_layers = 10'000;  // planning takes about 20 KiB for each

/// Adds to the `count` of the whole model's layers, before they are made.
void count_layers(const Field& field, Index more, Index& count) {
  count += more;
  if (count > most_layers)
    field.reject(std::format("brings the model to more than {} layers", most_layers));
}

/// A list may hold a `repeat`, and a layer that stands alone may be a join.
const LayerKind& read_kind(const Field& type, bool in_list) {
  std::vector<std::string> types;
  for (const LayerKind& kind : layer_kinds())
    if (!in_list || kind.role != LayerKind::Role::Join) types.push_back(kind.type);
  if (in_list) types.emplace_back("repeat");
  return *std::ranges::find(layer_kinds(), types[type.choice(types)], &LayerKind::type);
}

/// The last of a model's own list may leave its outputs to the data.
std::vector<Layer> read_layers(const Field& list, Index& count, bool is_model = false);

Layer read_keys(const Field& field, const LayerKind& kind, Index& count, bool is_last = false) {
  count_layers(field, 1, count);
  std::vector<std::string> keys{"type"};
  std::ranges::copy(kind.required_keys, std::back_inserter(keys));
  std::ranges::copy(kind.optional_keys, std::back_inserter(keys));
  field.allow(keys);
  const auto reads = [&](const char* key) {
    return field[key] || std::ranges::count(kind.required_keys, key) > 0;
  };

  Layer layer{.type = kind.type, .origin = field.where()};
  const bool leaves_out = is_last && kind.type == "linear" && !field["out"];
  if (reads("out") && !leaves_out) layer.out = field["out"].integer(1);
  if (reads("groups")) layer.groups = field["groups"].integer(1);
  if (reads("kernel")) layer.kernel = read_pair(field["kernel"], 1);
  if (kind.type.ends_with("pool2d")) layer.stride = layer.kernel;
  if (reads("stride")) layer.stride = read_pair(field["stride"], 1);
  if (reads("padding")) layer.padding = read_pair(field["padding"], 0);
  if (reads("layers")) layer.layers = read_layers(field["layers"], count);
  if (reads("shortcut") && !field["shortcut"].items().empty())
    layer.shortcut = read_layers(field["shortcut"], count);
  field["p"].read(layer.p, json::probability);
  field["axis"].read(layer.axis, -Shape::max_rank);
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

std::vector<Layer> read_layers(const Field& list, Index& count, bool is_model) {
  std::vector<Layer> layers;
  const std::vector<Field> items = list.items();
  for (const Field& field : items)
    if (field["type"].is("repeat"))
      std::ranges::move(read_repeat(field, count), std::back_inserter(layers));
    else
      layers.push_back(read_keys(field, read_kind(field["type"], /*in_list=*/true), count,
                                 is_model && &field == &items.back()));
  if (layers.empty()) list.reject("must hold at least one layer");
  return layers;
}

std::string describe(const Layer& layer) {
  const Layer plain{};
  std::string text = layer.type;
  const auto add = [&]<class T>(const char* key, T Layer::* member) {
    if (layer.*member == plain.*member) return;
    if constexpr (requires { layer.*member == plain.kernel; })
      text += std::format(" {}={}x{}", key, (layer.*member)[0], (layer.*member)[1]);
    else
      text += std::format(" {}={}", key, layer.*member);
  };
  add("out", &Layer::out);
  add("kernel", &Layer::kernel);
  add("stride", &Layer::stride);
  add("padding", &Layer::padding);
  add("groups", &Layer::groups);
  add("bias", &Layer::bias);
  add("p", &Layer::p);
  return layer.shares_back > 0 ? text + " shared" : text;
}

void record(const std::vector<Layer>& layers, const std::string& prefix, Settings& settings) {
  for (std::size_t index = 0; index < layers.size(); ++index) {
    const std::string key = std::format("{}.{}", prefix, index);
    settings[key] = describe(layers[index]);
    record(layers[index].layers, key + ".layers", settings);
    record(layers[index].shortcut, key + ".shortcut", settings);
  }
}

}  // namespace

Layer::Pair read_pair(const Field& field, Index least) {
  if (!field) field.reject("is required");
  const std::vector<Field> items = field.one_or_many();
  if (items.empty() || items.size() > 2) field.reject("must be a number, or a list of two");
  return {items.front().integer(least, 1 << 16), items.back().integer(least, 1 << 16)};
}

Layer read_layer(const Field& field) {
  Index count = 0;
  return read_keys(field, read_kind(field["type"], /*in_list=*/false), count);
}

Sequential read_sequential(const Field& input, const Field& layers) {
  std::vector<Index> extents;
  for (const Field& extent : input ? input.items() : std::vector<Field>())
    extents.push_back(extent.integer(1));
  if (input && (extents.empty() || extents.size() >= Shape::max_rank))
    input.reject(std::format("must have 1 to {} axes", Shape::max_rank - 1));
  Index count = 0;
  return {Shape(extents), read_layers(layers, count, /*is_model=*/true)};
}

bool freeze_statistics(std::vector<Layer>& layers) {
  bool found = false;
  for (Layer& layer : layers) {
    layer.freezes_statistics = layer.type == "batch_norm";
    for (std::vector<Layer>* inner : {&layer.layers, &layer.shortcut})
      found = freeze_statistics(*inner) || found;
    found = found || layer.freezes_statistics;
  }
  return found;
}

Settings settings_of(const Sequential& model) {
  Settings settings{{"model", "sequential"}, {"model.input", to_string(model.input)}};
  record(model.layers, "model.layers", settings);
  return settings;
}

}  // namespace snug::nn
