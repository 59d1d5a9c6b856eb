module;
#include <cstddef>
#include <format>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.embed;

import snug.config;
import snug.models;
import snug.os;
import snug.programs;
import :model_reader;
import :layer_probe;

namespace snug {
namespace {

/// A layer of the model, ready to be added to any graph.
struct Stage {
  std::size_t node;
  std::vector<std::size_t> inputs;
  std::string name;   ///< its own
  std::string owner;  ///< of its weights
  std::shared_ptr<const nn::Layer> built_in;
  std::shared_ptr<const CustomLayer> custom;
  bool numbered = false;  ///< it was given no name

  const std::string& type() const { return custom ? custom->type : built_in->type; }
  bool takes_several() const { return custom || built_in->is_join(); }
};

/// Gives each use of a name after its first a name of its own.
void tell_apart(std::vector<Stage>& stages) {
  std::map<std::string, std::pair<const Stage*, int>> seen;
  for (Stage& stage : stages) {
    auto& [first, uses] = seen.try_emplace(stage.owner, &stage, 0).first->second;
    if (first->type() != stage.type())
      throw InputError(std::format(R"(the name "{}" is given to both a {} and a {} layer)",
                                   stage.owner, first->type(), stage.type()));
    if (first->numbered != stage.numbered)
      throw InputError(std::format(R"(the name "{}" is another layer's number)", stage.owner));
    stage.name = ++uses == 1 ? stage.owner : std::format("{}#{}", stage.owner, uses);
  }
}

void check_wiring(const std::vector<Stage>& stages, std::span<const std::size_t> inputs) {
  if (stages.empty()) throw InputError("the model has no layers");
  std::vector<bool> read(stages.size() + inputs.size());
  for (const Stage& stage : stages) {
    if (stage.inputs.size() > 1 && !stage.takes_several())
      throw InputError(std::format("layer {} ({}) takes one input; join several with sum or concat",
                                   stage.name, stage.type()));
    for (const std::size_t node : stage.inputs) read[node] = true;
  }
  for (std::size_t i = 0; i < inputs.size(); ++i)
    if (!read[inputs[i]]) throw InputError(std::format("no layer reads input {}", i));
  for (const Stage& stage : std::span(stages).first(stages.size() - 1))
    if (!read[stage.node])
      throw InputError(std::format(
          "nothing reads layer {} ({}); the model's one output is that of its last layer",
          stage.name, stage.type()));
}

TensorId build(const std::vector<Stage>& stages, std::vector<nn::Value> values, Graph& graph,
               nn::Mode mode, Bytes room) {
  for (const Stage& stage : stages) {
    std::vector<nn::Value> inputs;
    inputs.reserve(stage.inputs.size());
    for (const std::size_t node : stage.inputs) inputs.push_back(values[node]);
    graph.begin_layer(stage.name, stage.type());
    values[stage.node] =
        stage.custom
            ? build_custom(graph, mode, stage.custom, inputs, stage.owner, room)
            : nn::build_layer(graph, mode, *stage.built_in, inputs, stage.name, stage.owner);
  }
  return nn::channels_first(graph, values[stages.back().node]);
}

}  // namespace

std::vector<std::string> ModelReader::frozen(const Model& model) { return model.frozen_; }

std::optional<nn::Layer> ModelReader::last_layer(const Model& model) {
  if (model.nodes_.empty()) return std::nullopt;
  const auto& layer = model.nodes_.back().layer;
  if (!layer || layer->custom_) return std::nullopt;
  return *layer->built_in_;
}

Network ModelReader::network(const Model& model, Bytes room) {
  Network network;
  std::vector<std::size_t> input_nodes;
  std::vector<Stage> stages;
  for (std::size_t index = 0; index < model.nodes_.size(); ++index) {
    const auto& [layer, inputs, shape] = model.nodes_[index];
    if (!layer) {
      input_nodes.push_back(index);
      network.inputs.push_back({shape});
      continue;
    }
    Stage stage{.node = index,
                .owner = layer->name_.empty() ? std::to_string(stages.size()) : layer->name_,
                .built_in = layer->built_in_,
                .custom = layer->custom_,
                .numbered = layer->name_.empty()};
    for (const Model::Value value : inputs) stage.inputs.push_back(static_cast<std::size_t>(value));
    stages.push_back(std::move(stage));
  }
  tell_apart(stages);
  check_wiring(stages, input_nodes);

  network.build = [stages, input_nodes, room](Graph& graph, nn::Mode mode,
                                              std::span<const TensorId> x) {
    std::vector<nn::Value> values(stages.size() + x.size());
    for (std::size_t i = 0; i < x.size(); ++i) values[input_nodes[i]] = {x[i]};
    return NetworkOutput{build(stages, std::move(values), graph, mode, room)};
  };
  return network;
}

}  // namespace snug
