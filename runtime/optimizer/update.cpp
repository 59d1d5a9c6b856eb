module;
#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.optimizer;

import snug.models;
import snug.ops;
import :ops;

namespace snug {
namespace {

using Tiles = std::vector<ParameterGradient>;

/// The tiles of each weight together and in their order.
std::vector<Tiles> by_weight(const Graph& graph, std::span<const ParameterGradient> gradients) {
  std::vector<Tiles> weights;
  std::map<std::string, std::size_t> places;
  for (const ParameterGradient& tile : gradients) {
    const auto [place, is_new] =
        places.try_emplace(graph.tensors()[tile.parameter].name, weights.size());
    if (is_new) weights.emplace_back();
    weights[place->second].push_back(tile);
  }
  for (Tiles& tiles : weights)
    std::ranges::sort(tiles, {},
                      [&](auto tile) { return graph.tensors()[tile.parameter].first_row(); });
  return weights;
}

Shape whole_shape(const Graph::Tensor& weight) {
  Shape shape = weight.type.shape;
  if (weight.tile) shape[0] = weight.tile->whole_rows;
  return shape;
}

/// Adds the ops of one weight: its passes, and then its update.
class UpdateBuilder {
 public:
  UpdateBuilder(Graph& graph, SharedUpdate update, std::optional<TensorId> norm, Reducer* reducer)
      : graph_(graph), update_(std::move(update)), norm_(norm), reducer_(reducer) {}

  void add(const Tiles& tiles) {
    graph_.site().scope = name_ = graph_.tensors()[tiles[0].parameter].name;
    for (Index pass = 0; pass < update_->layout.passes; ++pass) {
      for (const ParameterGradient& tile : tiles) measure(tile, pass);
      conclude(pass);
    }
    for (const ParameterGradient& tile : tiles) apply(tile);
  }

 private:
  Index first_of(ParameterGradient tile) const {
    const Index first = graph_.tensors()[tile.parameter].first_element();
    if (first % piece_length != 0) throw Error("a tile of \"" + name_ + "\" starts inside a piece");
    return first;
  }

  TensorId latest(const WeightLayout::State& state, TensorId tile = {}) {
    const std::string name = name_ + '/' + state.name;
    if (state.is_whole()) return graph_.state(name, state.shape, state.dtype);
    return graph_.state_of(tile, name, state.dtype, state.block,
                           update_->shards ? update_->rank_info() : RankInfo{});
  }

  std::vector<TensorId> inputs_of(ParameterGradient tile) {
    std::vector inputs{tile.gradient, tile.parameter};
    for (const auto& state : update_->layout.states)
      inputs.push_back(latest(state, tile.parameter));
    for (const std::optional<TensorId> last : {statistics_, norm_})
      if (last) inputs.push_back(*last);
    return inputs;
  }

  void measure(ParameterGradient tile, Index pass) {
    const Graph::Output first_version{.type = {update_->statistics_shape(), DType::F32, false},
                                      .name = name_ + "/statistics"};
    statistics_ =
        graph_.apply(measure_op(update_, first_of(tile), pass), inputs_of(tile),
                     {statistics_ ? graph_.next_version(*statistics_) : first_version})[0];
  }

  void conclude(Index pass) {
    std::vector changed{*statistics_};
    for (const auto& state : update_->layout.states)
      if (state.is_whole()) changed.push_back(latest(state));
    Op op = conclude_op(update_, pass);
    statistics_ = reducer_ ? reducer_->add_in_turn(graph_, std::move(op), changed)[0]
                           : graph_.apply(std::move(op), changed, next_versions(changed))[0];
  }

  void apply(ParameterGradient tile) {
    std::vector<TensorId> inputs = inputs_of(tile);
    std::vector changed{tile.parameter};
    for (const auto& state : update_->layout.states)
      if (!state.is_whole()) changed.push_back(latest(state, tile.parameter));
    graph_.apply(update_op(update_, first_of(tile)), std::move(inputs), next_versions(changed));
  }

  std::vector<Graph::Output> next_versions(std::span<const TensorId> tensors) const {
    std::vector<Graph::Output> versions;
    for (const TensorId id : tensors) versions.push_back(graph_.next_version(id));
    return versions;
  }

  Graph& graph_;
  SharedUpdate update_;
  std::optional<TensorId> norm_;
  Reducer* reducer_;
  std::string name_;
  std::optional<TensorId> statistics_;
};

TensorId add_norm(Graph& graph, std::span<const ParameterGradient> gradients, Ranks* ranks) {
  if (ranks == nullptr) return ops::global_norm(graph, gradients);
  return ops::global_norm(graph, gradients, ranks->rank_info(),
                          [ranks](double own) { return ranks->sum({own})[0]; });
}

}  // namespace

std::optional<TensorId> add_update(Graph& graph, std::span<const ParameterGradient> gradients,
                                   const config::Optimizer& settings, const Catalog& catalog,
                                   Reducer* reducer) {
  const Plugin& plugin = catalog.find(PluginKind::Optimizer, settings.type);
  const auto rule = std::make_shared<const UpdateRule>(plugin, settings.options, graph.cpu().isa);
  const double decay = settings.weight_decay.value_or(plugin.defaults.weight_decay);
  const auto spared = nn::matching_weights(graph, settings.no_decay, "optimizer.no_decay");
  Ranks* ranks = reducer ? &reducer->ranks() : nullptr;

  graph.site() = {.phase = Phase::Update};
  std::optional<TensorId> norm;
  if (settings.clip_norm) norm = add_norm(graph, gradients, ranks);
  for (const Tiles& tiles : by_weight(graph, gradients)) {
    const Graph::Tensor& weight = graph.tensors()[tiles[0].parameter];
    WeightUpdate update{.rule = rule,
                        .layout = rule->lay_out(whole_shape(weight)),
                        .weight_decay = spared.contains(weight.name) ? 0 : decay,
                        .clip_limit = settings.clip_norm,
                        .ranks = ranks,
                        .shards = reducer != nullptr && reducer->shards()};
    UpdateBuilder(graph, std::make_shared<const WeightUpdate>(std::move(update)), norm, reducer)
        .add(tiles);
  }
  return norm;
}

}  // namespace snug
