// A tensor is rounded if only products read it, or if the backward pass keeps it and PyTorch's
// autocast would have it in bf16. That is a product's output, and whatever is computed from those
// alone. So a transformer's residual stream, which starts from an embedding, stays float32.
module;
#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

module snug.passes;

namespace snug::passes {
namespace {

using Node = Graph::Node;

class Narrower {
 public:
  explicit Narrower(Graph& graph)
      : graph_(graph), readers_(graph.tensors().size()), from_products_(graph.tensors().size()) {
    for (const OpId id : graph.nodes().ids())
      for (const TensorId input : graph.nodes()[id].inputs) readers_[input].push_back(id);
  }

  void run() {
    for (const OpId id : graph_.nodes().ids()) {
      const Node& node = graph_.nodes()[id];
      const bool follows = node.phase == Phase::Forward && follows_products(node);
      for (const TensorId output : node.outputs) {
        from_products_[output] = follows;
        if ((follows && is_kept(output)) || is_rounded_anyway(output)) narrow(node, output);
      }
    }
  }

 private:
  bool follows_products(const Node& node) const {
    const bool is_product = node.op.traits().rounds_inputs;
    bool follows = is_product;
    for (const TensorId id : std::span(node.inputs).subspan(is_product ? node.own_inputs() : 0)) {
      if (!graph_.type(id).per_sample) continue;
      if (!from_products_[id]) return false;
      follows = true;
    }
    return follows;
  }

  bool is_kept(TensorId id) const {
    return std::ranges::any_of(
        readers_[id], [&](OpId reader) { return graph_.nodes()[reader].phase == Phase::Backward; });
  }

  bool is_rounded_anyway(TensorId id) const {
    return std::ranges::all_of(readers_[id], [&](OpId reader) {
      const Node& node = graph_.nodes()[reader];
      return node.op.traits().rounds_inputs &&
             std::ranges::count(std::span(node.inputs).subspan(node.own_inputs()), id) == 0;
    });
  }

  void narrow(const Node& writer, TensorId id) {
    Graph::Tensor& tensor = graph_.tensor(id);
    if (tensor.kind != TensorKind::Activation || tensor.result || !tensor.type.per_sample ||
        tensor.type.dtype != DType::F32)
      return;
    tensor.type.dtype = DType::BF16;
    const auto has_kernel = [&](OpId op) { return find_kernel(graph_, graph_.nodes()[op]); };
    if (!find_kernel(graph_, writer) || !std::ranges::all_of(readers_[id], has_kernel))
      tensor.type.dtype = DType::F32;
  }

  Graph& graph_;
  Table<TensorId, std::vector<OpId>> readers_;
  Table<TensorId, bool> from_products_;
};

}  // namespace

void narrow_activations(Graph& graph) {
  if (graph.cpu().is_bf16()) Narrower(graph).run();
}

}  // namespace snug::passes
