module;
#include <optional>
#include <vector>

module snug.programs;

namespace snug {

std::optional<OpId> op_that_mixes_samples(const Graph& graph) {
  for (const OpId id : graph.nodes().ids())
    if (graph.nodes()[id].op.traits().mixes_samples) return id;
  return std::nullopt;
}

bool rounds_by_micro_batch(const Graph& graph) {
  for (const OpId id : graph.nodes().ids()) {
    const Graph::Node& node = graph.nodes()[id];
    if (node.phase != Phase::Backward) continue;
    if (node.op.traits().adds_micro_batches) return true;
    for (const TensorId output : node.outputs)
      if (graph.tensors()[output].kind == TensorKind::Gradient && graph.tensors()[output].replaces)
        return true;
  }
  return false;
}

Index micro_batch_unit(const Graph& graph) {
  if (!graph.cpu().multiplies_pairs()) return 1;
  for (const OpId id : graph.nodes().ids()) {
    const Graph::Node& node = graph.nodes()[id];
    const TensorType rows = graph.type(node.inputs.empty() ? node.outputs[0] : node.inputs[0]);
    if (graph.tensors()[node.outputs[0]].kind == TensorKind::Gradient && rows.shape.rank() == 1 &&
        !rows.is_pooled && node.op.traits().weight_tiles == WeightTiles::Rows)
      return product_depth_unit;
  }
  return 1;
}

}  // namespace snug
