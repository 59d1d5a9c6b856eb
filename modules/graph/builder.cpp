module;
#include <algorithm>
#include <any>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.graph;

namespace snug {

Slice Shard::slice_of(RankInfo owner) const {
  // A block divides a piece, so filling up the last one adds no piece.
  const auto [first, count] = owner.slice_of(whole.elements() * block);
  return {first / block, count / block};
}

Graph Graph::sibling(Cpu cpu) const {
  Graph other(cpu);
  for (const TensorId id : persistent_tensors()) other.persistent(tensors_[id]);
  return other;
}

TensorId Graph::input(std::string name, TensorType type) {
  return tensors_.add({.name = std::move(name), .type = type, .kind = TensorKind::Input});
}

TensorId Graph::parameter(const std::string& name, const Shape& shape, Init init) {
  return weights(name, shape, init, std::nullopt);
}

std::vector<TensorId> Graph::tiled_parameter(const std::string& name, const Shape& shape, Init init,
                                             Index tile_rows) {
  std::vector<TensorId> tiles;
  for (Index first = 0; first < shape[0]; first += tile_rows) {
    Shape part = shape;
    part[0] = std::min(tile_rows, shape[0] - first);
    tiles.push_back(weights(name, part, init, Tile{first, shape[0]}));
  }
  return tiles;
}

TensorId Graph::weights(const std::string& name, const Shape& shape, Init init,
                        std::optional<Tile> tile) {
  if (!layers_.empty() && !latest_.contains({name, tile.value_or(Tile{}).first_row}))
    layers_.back().parameters = checked_add(layers_.back().parameters, shape.elements());
  return persistent({.name = name,
                     .type = {shape, DType::F32, false},
                     .kind = TensorKind::Parameter,
                     .trainable = true,
                     .stored = true,
                     .init = init,
                     .tile = tile});
}

TensorId Graph::buffer(const std::string& name, const Shape& shape, DType dtype, Init init) {
  return persistent({.name = name,
                     .type = {shape, dtype, false},
                     .kind = TensorKind::State,
                     .stored = true,
                     .init = init});
}

TensorId Graph::state(const std::string& name, const Shape& shape, DType dtype) {
  return persistent({.name = name, .type = {shape, dtype, false}, .kind = TensorKind::State});
}

TensorId Graph::state_of(TensorId weight, const std::string& name, DType dtype, Index block,
                         RankInfo rank_info) {
  const Tensor& owner = tensors_[weight];
  Shape shape = owner.type.shape;
  std::optional<Tile> tile = owner.tile;
  if (block > 1 && tile)
    tile = Tile{owner.first_element() / block,
                divide_up(tile->whole_rows * shape.without_front().elements(), block)};
  if (block > 1) shape = {divide_up(shape.elements(), block)};
  Tensor tensor{
      .name = name, .type = {shape, dtype, false}, .kind = TensorKind::State, .tile = tile};
  if (rank_info.ranks > 1) {
    tensor.shard = std::make_shared<const Shard>(Shard{shape, rank_info, block});
    tensor.type.shape = {tensor.shard->slice_of({0, rank_info.ranks}).count};
  }
  return persistent(std::move(tensor));
}

TensorId Graph::persistent(Tensor tensor) {
  const auto [known, is_new] = latest_.try_emplace({tensor.name, tensor.first_row()});
  if (is_new) return known->second = tensors_.add(std::move(tensor));
  if (type(known->second) != tensor.type)
    throw InputError("the shared weight \"" + tensor.name + "\" is " +
                     to_string(type(known->second).shape) + ", but here it would have to be " +
                     to_string(tensor.type.shape));
  return known->second;
}

void Graph::alias(TensorId tensor, const std::string& name) {
  while (tensors_[tensor].replaces) tensor = *tensors_[tensor].replaces;
  std::vector<std::string>& aliases = tensors_[tensor].aliases;
  if (name != tensors_[tensor].name && std::ranges::count(aliases, name) == 0)
    aliases.push_back(name);
}

void Graph::begin_layer(std::string name, std::string type) {
  site_ = {name, static_cast<std::uint32_t>(layers_.size()), Phase::Forward};
  layers_.push_back({std::move(name), std::move(type)});
}

std::vector<TensorId> Graph::apply(Op op, std::vector<TensorId> inputs,
                                   std::vector<Output> outputs) {
  std::string name = (site_.scope.empty() ? "" : site_.scope + "/") + op.traits().name;
  std::vector<TensorId> ids;
  for (Output& output : outputs) {
    if (output.name.empty())
      output.name = ids.empty() ? name : name + ":" + std::to_string(ids.size());
    output.name.shrink_to_fit();
    ids.push_back(
        tensors_.add({std::move(output.name), output.type, output.replaces, output.kind}));
    Tensor& tensor = tensors_[ids.back()];
    if (output.replaces) tensor.tile = tensors_[*output.replaces].tile;
    if (tensor.persistent()) latest_[{tensor.name, tensor.first_row()}] = ids.back();
  }
  name.shrink_to_fit();
  nodes_.add(
      {std::move(name), std::move(op), std::move(inputs), ids, {}, site_.layer, site_.phase});
  return ids;
}

TensorId Graph::compute(Op op, std::vector<TensorId> inputs, const Shape& shape) {
  const TensorType output{.shape = shape, .is_pooled = type(inputs.at(0)).is_pooled};
  return apply(std::move(op), std::move(inputs), {{output}})[0];
}

Table<TensorId, TensorId> Graph::erase(const Table<OpId, bool>& nodes,
                                       const Table<TensorId, bool>& tensors) {
  nodes_.erase(nodes);
  Table<TensorId, TensorId> renamed = tensors_.erase(tensors);
  for (const TensorId id : tensors_.ids())
    if (auto& earlier = tensors_[id].replaces) earlier = renamed[*earlier];
  for (const OpId node : nodes_.ids())
    for (auto* ids : {&nodes_[node].inputs, &nodes_[node].outputs})
      for (TensorId& id : *ids) id = renamed[id];
  for (auto& [name, id] : latest_) id = renamed[id];
  return renamed;
}

Graph::Output Graph::next_version(TensorId tensor) const {
  return {type(tensor), tensors_[tensor].kind, tensor, tensors_[tensor].name};
}

std::vector<TensorId> Graph::persistent_tensors() const {
  std::vector<TensorId> ids;
  for (const TensorId id : tensors_.ids())
    if (tensors_[id].persistent() && !tensors_[id].replaces) ids.push_back(id);
  return ids;
}

std::vector<WholeTensor> Graph::whole_tensors() const {
  std::vector<WholeTensor> wholes;
  std::map<std::string, std::size_t> tiled;
  for (const TensorId id : persistent_tensors()) {
    const Tensor& tensor = tensors_[id];
    if (tensor.first_row() > 0) {
      wholes[tiled.at(tensor.name)].tiles.push_back(id);
      continue;
    }
    wholes.push_back({tensor.full_shape(), {id}});
    if (!tensor.tile) continue;
    wholes.back().shape[0] = tensor.tile->whole_rows;
    tiled[tensor.name] = wholes.size() - 1;
  }
  return wholes;
}

std::vector<TensorView> Graph::views(OpId id, Index samples) const {
  std::vector<TensorView> views;
  views.reserve(nodes_[id].inputs.size() + nodes_[id].outputs.size());
  for (const auto* operands : {&nodes_[id].inputs, &nodes_[id].outputs})
    for (const TensorId operand : *operands) views.push_back(type(operand).view(nullptr, samples));
  return views;
}

Demand Graph::demand(OpId id, Index samples) const {
  const Node& node = nodes_[id];
  const std::vector<TensorView> all = views(id, samples);
  const std::span outputs = std::span(all).last(node.outputs.size());
  Demand demand = node.op.demand({cpu_, samples, std::span(all).first(node.own_inputs()), outputs});
  for (const Fused& fused : node.epilogue)
    demand.flops += fused.op.demand({cpu_, samples, outputs.first(1), outputs.first(1)}).flops;
  return demand;
}

Bytes Graph::most(Bytes Demand::* need, Index samples) const {
  Bytes bytes = 0;
  for (const OpId id : nodes_.ids()) bytes = std::max(bytes, demand(id, samples).*need);
  return bytes;
}

Bytes Graph::thread_scratch_bytes(Index samples) const {
  return checked_multiply(cpu_.threads, align_up(most(&Demand::thread_scratch, samples)));
}

}  // namespace snug
