module;
#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <vector>

module snug.passes;

namespace snug::passes {
namespace {

bool takes_quantized(const Graph& graph, const Graph::Node& node, std::size_t input) {
  const Kernel* kernel = find_kernel(graph, node);
  return kernel != nullptr && input < node.own_inputs() &&
         kernel->inputs[std::min(input, kernel->inputs.size() - 1)](DType::Q8);
}

/// The weights that are held in tiles, or that anything but a linear layer reads.
std::set<std::string> tables_of(const Graph& graph) {
  std::set<std::string> tables;
  for (const OpId id : graph.nodes().ids()) {
    const bool is_linear = graph.nodes()[id].op.traits().weight_tiles == WeightTiles::Rows;
    for (const TensorId input : graph.nodes()[id].inputs)
      if (const Graph::Tensor& tensor = graph.tensors()[input];
          tensor.persistent() && (tensor.tile || !is_linear))
        tables.insert(tensor.name);
  }
  return tables;
}

}  // namespace

std::set<std::string> quantizable_weights(const Graph& graph) {
  std::set<std::string> names;
  for (const TensorId id : graph.persistent_tensors())
    if (const Graph::Tensor& tensor = graph.tensors()[id];
        tensor.kind == TensorKind::Parameter && !tensor.trainable && tensor.type.shape.rank() == 2)
      names.insert(tensor.name);
  for (const OpId id : graph.nodes().ids()) {
    const Graph::Node& node = graph.nodes()[id];
    for (std::size_t input = 0; input < node.inputs.size(); ++input)
      if (!takes_quantized(graph, node, input))
        names.erase(graph.tensors()[node.inputs[input]].name);
  }
  return names;
}

void quantize_weights(Graph& graph, const std::set<std::string>& names, DType dtype) {
  const std::set<std::string> tables = tables_of(graph);
  for (const TensorId id : graph.persistent_tensors())
    if (Graph::Tensor& tensor = graph.tensor(id); names.contains(tensor.name))
      tensor.type.dtype = tables.contains(tensor.name) ? DType::Q8 : dtype;
}

}  // namespace snug::passes
