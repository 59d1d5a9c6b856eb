module;
#include <set>
#include <string>
#include <vector>

module snug.passes;

namespace snug::passes {

void narrow_weights(Graph& graph, const std::set<std::string>& names, DType dtype) {
  const auto store = [&](const std::set<std::string>& weights, DType as) {
    for (const TensorId id : graph.persistent_tensors())
      if (weights.contains(graph.tensors()[id].name)) graph.tensor(id).type.dtype = as;
  };
  store(names, dtype);
  std::set<std::string> refused;  // by name, so that all tiles of a weight agree
  for (const OpId id : graph.nodes().ids())
    if (!find_kernel(graph, graph.nodes()[id]))
      for (const TensorId input : graph.nodes()[id].inputs)
        if (names.contains(graph.tensors()[input].name))
          refused.insert(graph.tensors()[input].name);
  store(refused, DType::F32);
}

}  // namespace snug::passes
