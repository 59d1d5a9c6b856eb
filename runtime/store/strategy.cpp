module;
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

module snug.store;

import snug.planner;

namespace snug {
namespace {

/// Tensor i is the input of layer i, and op i its forward pass. Gradients are the host's, and so
/// take no bytes here.
Problem chain_problem(const std::vector<LayerFacts>& layers) {
  Problem problem;
  const auto count = static_cast<std::uint32_t>(layers.size());
  for (const LayerFacts& layer : layers) {
    problem.layers.push_back({layer.name, layer.type});
    problem.tensors.add({.name = layer.name + "/input", .bytes = layer.input_bytes});
  }
  problem.tensors[TensorId{0}].kind = TensorKind::Input;
  TensorId gradient = problem.tensors.add({.name = "output"});
  for (std::uint32_t layer = 0; layer < count; ++layer)
    problem.ops.add({.name = layers[layer].name,
                     .inputs = {TensorId{layer}},
                     .outputs = {TensorId{layer + 1}},
                     .cost = layers[layer].cost,
                     .layer = layer});
  for (std::uint32_t layer = count; layer-- > 0;) {
    const std::string name = layers[layer].name + "/gradient";
    const TensorId earlier = problem.tensors.add({.name = name});
    problem.ops.add({.name = name,
                     .inputs = {TensorId{layer}, gradient},
                     .outputs = {earlier},
                     .cost = 2 * layers[layer].cost,
                     .phase = Phase::Backward,
                     .layer = layer,
                     .once = true});
    gradient = earlier;
  }
  return problem;
}

/// The inputs that the schedule carries from the forward pass into the backward one.
std::vector<bool> carried_over(const Problem& problem, const Schedule& schedule) {
  const std::size_t count = problem.layers.size();
  std::vector<bool> kept(count);
  std::vector<bool> rebuilt(count + 1);
  bool turned = false;
  for (const OpId id : schedule) {
    const Problem::Op& op = problem.ops[id];
    const bool forward = op.phase == Phase::Forward;
    if (turned && !rebuilt[op.layer]) kept[op.layer] = true;
    if (turned && forward) rebuilt[op.layer + 1] = true;
    turned = turned || op.layer + 1 == count;
  }
  return kept;
}

}  // namespace

std::vector<bool> layers_to_keep(const StoreOptions& options,
                                 const std::vector<LayerFacts>& layers) {
  const Catalog catalog(options.plugins);
  const Problem problem = chain_problem(layers);
  ScheduleOptions search{.options = options.options, .effort = 0.1};
  const Plugin* named = nullptr;
  if (options.strategy != "auto") {
    named = &catalog.find(PluginKind::Checkpointing, options.strategy);
    search.strategy = options.strategy;
  } else if (options.options != "{}") {
    throw InputError("options belong to one strategy, so name it");
  }
  const bool budgeted = named == nullptr || named->uses_budget || named->refines;
  if (budgeted && options.limit && !options.describe)
    throw InputError("strategy \"" + options.strategy +
                     "\" plans for the limit, so it needs the layers' sizes from describe");

  const Bytes budget = options.limit.value_or(Bytes{1} << 62);
  std::vector<bool> kept =
      carried_over(problem, find_schedule(catalog, problem, budget, search).choice.schedule);
  // Snug would also keep all that follows the last named layer, but a host expects the names alone.
  if (!budgeted)
    if (const auto listed = ask(*named, problem, {.options = options.options}).kept_layers;
        listed && !listed->empty()) {
      kept.assign(layers.size(), false);
      for (const std::uint32_t layer : *listed) kept[layer] = true;
    }
  kept[0] = true;
  return kept;
}

}  // namespace snug
