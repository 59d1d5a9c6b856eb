module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <format>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.models;

namespace snug::nn {

/// One use of a layer in a graph.
struct LayerBuilder {
  Graph& graph;
  Mode mode;
  const Layer& layer;
  std::span<const Value> inputs;
  const std::string& name;
  const std::string& owner;

  Shape shape(Value x) const { return shape_of(graph, x); }

  TensorId parameter(const char* leaf, const Shape& extents, Init init) const {
    const TensorId id = graph.parameter(owner + leaf, extents, init);
    graph.alias(id, name + leaf);
    return id;
  }

  TensorId buffer(const char* leaf, const Shape& extents, DType dtype, float value) const {
    const TensorId id = graph.buffer(owner + leaf, extents, dtype, {.scale = value});
    graph.alias(id, name + leaf);
    return id;
  }

  std::optional<TensorId> bias(Init init) const {
    return layer.bias ? std::optional(parameter(".bias", {layer.out}, init)) : std::nullopt;
  }

  ops::Affine affine(Index width) const {
    return {parameter(".weight", {width}, {.scale = 1}), parameter(".bias", {width}, {})};
  }

  ops::Slides slides() const {
    return {{layer.kernel[0], layer.stride[0], layer.padding[0]},
            {layer.kernel[1], layer.stride[1], layer.padding[1]}};
  }
};

namespace {

TensorId image(Graph& graph, Value x) {
  if (shape_of(graph, x).rank() != 3)
    throw InputError("it needs an input of [channels, height, width], but gets " +
                     to_string(shape_of(graph, x)));
  return channels_last(graph, x);
}

Init by_fan_in(Index fan_in) {
  return {Init::Law::Uniform, 1 / std::sqrt(static_cast<float>(fan_in))};
}

Value linear(const LayerBuilder& b, Value x) {
  const Index in = b.shape(x)[-1];
  const TensorId weight = b.parameter(".weight", {b.layer.out, in}, by_fan_in(in));
  const auto bias = b.bias(by_fan_in(in));
  return {ops::linear(b.graph, channels_first(b.graph, x), weight, bias)};
}

Value conv2d(const LayerBuilder& b, Value x) {
  // oneDNN takes memory in proportion to an image's width as soon as the graph is built.
  constexpr Index widest = 1 << 18;
  const Shape shape = b.shape(x);
  if (shape.rank() == 3 && shape[-1] > widest)
    throw InputError(
        std::format("its input is {}, but may be at most {} wide", to_string(shape), widest));
  const TensorId input = image(b.graph, x);
  const Shape filter{divide_up(shape[0], b.layer.groups), b.layer.kernel[0], b.layer.kernel[1]};
  const Init init = by_fan_in(filter.elements());
  const TensorId weight = b.parameter(".weight", filter.with_front(b.layer.out), init);
  return {ops::conv2d(b.graph, input, weight, b.bias(init), b.slides(), b.layer.groups), true};
}

template <kernels::Activation kind>
Value activation(const LayerBuilder& b, Value x) {
  return {ops::activation(b.graph, x.id, kind), x.channels_last};
}

Value dropout(const LayerBuilder& b, Value x) {
  return {ops::dropout(b.graph, x.id, b.mode == Mode::Train ? b.layer.p : 0), x.channels_last};
}

Value flatten(const LayerBuilder& b, Value x) {
  const Shape shape = b.shape(x);
  if (shape.rank() == 1) return {x.id};
  const Index rows = x.channels_last ? shape.elements() / shape[0] : 1;
  return {ops::transpose(b.graph, x.id, rows, {shape.elements()})};
}

Value layer_norm(const LayerBuilder& b, Value x) {
  const ops::Affine weights = b.affine(b.shape(x)[-1]);
  return {ops::layer_norm(b.graph, channels_first(b.graph, x), weights)};
}

Value batch_norm(const LayerBuilder& b, Value x) {
  const Index channels = b.shape(x)[0];
  const ops::Affine weights = b.affine(channels);
  const ops::RunningMoments running{b.buffer(".running_mean", {channels}, DType::F32, 0),
                                    b.buffer(".running_var", {channels}, DType::F32, 1),
                                    b.buffer(".num_batches_tracked", {}, DType::I64, 0)};
  const bool measures = b.mode == Mode::Train && !b.layer.freezes_statistics;
  const auto op = measures ? ops::batch_norm : ops::batch_norm_fixed;
  return {op(b.graph, channels_last(b.graph, x), weights, running), true};
}

Value group_norm(const LayerBuilder& b, Value x) {
  const ops::Affine weights = b.affine(b.shape(x)[0]);
  return {ops::group_norm(b.graph, channels_last(b.graph, x), b.layer.groups, weights), true};
}

template <kernels::Pooling kind>
Value pool2d(const LayerBuilder& b, Value x) {
  return {ops::pool2d(b.graph, image(b.graph, x), kind, b.slides()), true};
}

Value global_avg_pool(const LayerBuilder& b, Value x) {
  const TensorId input = image(b.graph, x);
  const ops::Slides whole{{b.shape(x)[1]}, {b.shape(x)[2]}};
  return flatten(b, {ops::pool2d(b.graph, input, kernels::Pooling::Mean, whole), true});
}

Value sum(const LayerBuilder& b, Value total) {
  const auto in_order = total.channels_last ? channels_last : channels_first;
  for (const Value term : b.inputs.subspan(1)) {
    if (b.shape(term) != b.shape(total))
      throw InputError("it cannot add " + to_string(b.shape(total)) + " and " +
                       to_string(b.shape(term)));
    total.id = ops::add(b.graph, total.id, in_order(b.graph, term));
  }
  return total;
}

/// Its inputs are what its own layers and its shortcut have made.
Value residual(const LayerBuilder& b, Value body) {
  if (b.shape(body) != b.shape(b.inputs[1]))
    throw InputError("its layers give " + to_string(b.shape(body)) + ", but its shortcut gives " +
                     to_string(b.shape(b.inputs[1])));
  return sum(b, body);
}

Value concat(const LayerBuilder& b, Value x) {
  const Shape first = b.shape(x);
  const int rank = first.rank();
  const Index axis = b.layer.axis;
  if (axis < -rank || axis >= rank)
    throw InputError(to_string(first) + " has no axis " + std::to_string(axis));
  const int along = static_cast<int>((axis + rank) % rank);
  const bool last = std::ranges::any_of(b.inputs, &Value::channels_last);

  std::vector<TensorId> ids;
  for (const Value part : b.inputs) {
    Shape shape = b.shape(part);
    if (shape.rank() == rank) shape[along] = first[along];
    if (shape != first)
      throw InputError("it cannot join " + to_string(first) + " and " + to_string(b.shape(part)) +
                       " along axis " + std::to_string(axis));
    ids.push_back(last ? channels_last(b.graph, part) : part.id);
  }
  return {ops::concat(b.graph, ids, last ? (along + rank - 1) % rank : along), last};
}

const LayerKind& kind_of(const Layer& layer) {
  return *std::ranges::find(layer_kinds(), layer.type, &LayerKind::type);
}

/// `prefix` starts the names of these layers, and `owner_prefix` those of their weights.
Value build_layers(Graph& graph, Mode mode, const std::vector<Layer>& layers, Value x,
                   const std::string& prefix, const std::string& owner_prefix) {
  std::vector<std::string> owners;
  for (std::size_t index = 0; index < layers.size(); ++index) {
    const Layer& layer = layers[index];
    const std::string name = prefix + std::to_string(index);
    owners.push_back(layer.shares_back > 0 ? owners[index - layer.shares_back]
                                           : owner_prefix + std::to_string(index));
    if (prefix.empty()) graph.begin_layer(name, layer.type);
    x = build_layer(graph, mode, layer, {&x, 1}, name, owners.back());
  }
  return x;
}

}  // namespace

const std::vector<LayerKind>& layer_kinds() {
  using enum kernels::Activation;
  using enum LayerKind::Role;
  static const std::vector<LayerKind> kinds{
      {"linear", linear, {"out"}, {"bias"}},
      {"conv2d", conv2d, {"out", "kernel"}, {"stride", "padding", "groups", "bias"}},
      {"relu", activation<Relu>, {}, {}, Activation},
      {"gelu", activation<Gelu>, {}, {}, Activation},
      {"silu", activation<Silu>, {}, {}, Activation},
      {"tanh", activation<Tanh>, {}, {}, Activation},
      {"sigmoid", activation<Sigmoid>, {}, {}, Activation},
      {"flatten", flatten},
      {"layer_norm", layer_norm},
      {"batch_norm", batch_norm},
      {"group_norm", group_norm, {"groups"}},
      {"dropout", dropout, {}, {"p"}},
      {"max_pool2d", pool2d<kernels::Pooling::Max>, {"kernel"}, {"stride", "padding"}},
      {"avg_pool2d", pool2d<kernels::Pooling::Mean>, {"kernel"}, {"stride", "padding"}},
      {"global_avg_pool", global_avg_pool},
      {"residual", residual, {"layers"}, {"shortcut"}},
      {"sum", sum, {}, {}, Join},
      {"concat", concat, {}, {"axis"}, Join}};
  return kinds;
}

bool Layer::is_join() const { return kind_of(*this).role == LayerKind::Role::Join; }
bool Layer::is_activation() const { return kind_of(*this).role == LayerKind::Role::Activation; }

Shape shape_of(const Graph& graph, Value x) {
  const Shape shape = graph.type(x.id).shape;
  return x.channels_last ? shape.without_back().with_front(shape[-1]) : shape;
}

TensorId channels_first(Graph& graph, Value x) {
  const Shape shape = shape_of(graph, x);
  if (!x.channels_last || shape.rank() == 1) return x.id;
  return ops::transpose(graph, x.id, shape.elements() / shape[0], shape);
}

TensorId channels_last(Graph& graph, Value x) {
  const Shape shape = graph.type(x.id).shape;
  if (x.channels_last || shape.rank() == 1) return x.id;
  return ops::transpose(graph, x.id, shape[0], shape.without_front().with_back(shape[0]));
}

Value build_layer(Graph& graph, Mode mode, const Layer& layer, std::span<const Value> inputs,
                  const std::string& name, const std::string& owner) {
  std::vector<Value> operands(inputs.begin(), inputs.end());
  if (!layer.layers.empty())
    operands = {
        build_layers(graph, mode, layer.layers, inputs[0], name + ".layers.", owner + ".layers."),
        build_layers(graph, mode, layer.shortcut, inputs[0], name + ".shortcut.",
                     owner + ".shortcut.")};
  graph.site().scope = name;
  return in_context(std::format("{} (layer {}, {})", layer.origin, name, layer.type), [&] {
    return kind_of(layer).build({graph, mode, layer, operands, name, owner}, operands.front());
  });
}

TensorId sequential(Graph& graph, Mode mode, const Sequential& model, TensorId input) {
  return channels_first(graph, build_layers(graph, mode, model.layers, {input}, "", ""));
}

}  // namespace snug::nn
