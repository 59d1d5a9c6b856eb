module;
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

module snug.programs;

import snug.passes;

namespace snug {
namespace {

/// Adapters are too small to repay it, even if they are frozen.
std::set<std::string> quantizable_names(const Graph& graph) {
  std::set<std::string> names = passes::quantizable_weights(graph);
  std::erase_if(names, [](const std::string& name) { return nn::is_adapter(name); });
  return names;
}

/// A program that only applies a model takes as frozen what its training does, so that both compute
/// the same. For a model that says nothing of that, it is every weight.
void freeze_as_trained(Graph& graph, const config::Model& model) {
  nn::freeze(graph, model.freeze);
  const auto* transformer = std::get_if<config::Transformer>(&model.family);
  if ((transformer != nullptr && transformer->lora) || !model.freeze.empty()) return;
  for (const TensorId id : graph.persistent_tensors()) graph.tensor(id).trainable = false;
}

}  // namespace

void quantize_frozen_weights(Program& program, const config::Model& model) {
  if (!model.quantize) return;
  if (program.gradients.empty() && program.input_gradients.empty())
    freeze_as_trained(program.graph, model);
  const std::set<std::string> names = quantizable_names(program.graph);
  if (names.empty())
    throw InputError(
        "model.quantize is for frozen matrices, and the model has none; train adapters with "
        "model.lora, or name some matrices in model.freeze. Convolutions are never quantised");
  passes::quantize_weights(program.graph, names, *model.quantize);
}

}  // namespace snug
