module;
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

module snug.models;

import :family;

namespace snug::nn {

// Read from a graph for one token, so that no family is described twice.
Outline outline_of(const Transformer& model) {
  Graph graph{Cpu{}};
  transformer(graph, Mode::Evaluate, model, graph.input("tokens", {{1}, DType::I32}), std::nullopt);
  const Family& family = *model.family;
  Outline outline{.usual_targets = family.lora_targets,
                  .token_table = family.prefix + family.token_table};
  const std::string blocks = family.prefix + family.blocks + '.';
  for (const TensorId id : graph.persistent_tensors()) {
    const Graph::Tensor& tensor = graph.tensors()[id];
    if (tensor.kind != TensorKind::Parameter) continue;
    outline.weights[tensor.name] = tensor.aliases;
    if (tensor.name.starts_with(blocks) && tensor.type.shape.rank() == 2)
      outline.linear_layers.insert(tensor.name.substr(0, tensor.name.rfind('.')));
  }
  return outline;
}

}  // namespace snug::nn
