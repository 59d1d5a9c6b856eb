module;
#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

module snug.models;

import :family;

namespace snug::nn {

// Read from a graph for one token or image, so that no family is described twice.
Outline outline_of(const Transformer& model) {
  Graph graph{Cpu{}};
  const TensorType input = model.image ? TensorType{*model.image} : TensorType{{1}, DType::I32};
  transformer(graph, Mode::Evaluate, model, graph.input("input", input), std::nullopt);
  constexpr std::array task_types{"CAUSAL_LM", "SEQ_CLS", "FEATURE_EXTRACTION"};
  const Family& family = *model.family;
  Outline outline{
      .usual_targets = family.lora_targets,
      .token_table = model.prefix() + family.token_table,
      .task_type = model.image ? "" : task_types.at(static_cast<std::size_t>(model.task))};
  const std::string blocks = model.prefix() + family.blocks + '.';
  for (const TensorId id : graph.persistent_tensors()) {
    const Graph::Tensor& tensor = graph.tensors()[id];
    if (tensor.kind != TensorKind::Parameter) continue;
    outline.weights[tensor.name] = tensor.aliases;
    if (model.task == ModelTask::Classify && model.is_in_head(tensor.name))
      outline.head.insert(tensor.name);
    if (tensor.name.starts_with(blocks) && tensor.type.shape.rank() >= 2)
      outline.linear_layers.insert(tensor.name.substr(0, tensor.name.rfind('.')));
  }
  return outline;
}

}  // namespace snug::nn
