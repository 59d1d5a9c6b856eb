// Fusion stops at the edge of a layer, because that is where strategies keep activations.
module;
#include <any>
#include <optional>
#include <string>
#include <vector>

module snug.passes;

namespace snug::passes {
namespace {

using Node = Graph::Node;

/// Makes `host` end with `guest`, which reads its first output.
void absorb(Node& host, const Node& guest) {
  using enum Graph::Fused::Operand;
  const bool comes_first = guest.inputs.front() == host.outputs[0];
  const TensorId other = comes_first ? guest.inputs.back() : guest.inputs.front();
  Graph::Fused fused{guest.op, None};
  if (other != host.outputs[0]) {
    fused.operand = comes_first ? Right : Left;
    host.inputs.push_back(other);
  }
  host.epilogue.push_back(fused);
  host.name += '+' + guest.op.traits().name;
  host.outputs[0] = guest.outputs[0];
}

class Fuser {
 public:
  explicit Fuser(Graph& graph)
      : graph_(graph), reads_(graph.tensors().size()), writer_(graph.tensors().size()) {
    for (const TensorId id : graph.tensors().ids()) reads_[id] = graph.tensors()[id].result ? 1 : 0;
    for (const OpId id : graph.nodes().ids())
      for (const TensorId input : graph.nodes()[id].inputs) ++reads_[input];
  }

  Table<TensorId, TensorId> run() {
    Table<OpId, bool> absorbed(graph_.nodes().size());
    Table<TensorId, bool> unwritten(graph_.tensors().size());
    for (const OpId id : graph_.nodes().ids()) {
      const std::optional<OpId> host = host_for(graph_.nodes()[id]);
      if (host) {
        absorbed[id] = unwritten[graph_.nodes()[*host].outputs[0]] = true;
        absorb(graph_.node(*host), graph_.nodes()[id]);
      }
      for (const TensorId output : graph_.nodes()[id].outputs) writer_[output] = host.value_or(id);
    }
    return graph_.erase(absorbed, unwritten);
  }

 private:
  /// Only the writer of the latest input will do, since the other must be there when it runs.
  std::optional<OpId> host_for(const Node& guest) const {
    if (!guest.op.definition->pointwise) return std::nullopt;
    const TensorId first = guest.inputs.front();
    const TensorId last = guest.inputs.back();
    const TensorId latest = writer_[first] > writer_[last] ? first : last;
    const std::optional<OpId> id = writer_[latest];
    if (!id || reads_[latest] > 1) return std::nullopt;
    if (first != last && writer_[first] == writer_[last]) return std::nullopt;
    const Node& host = graph_.nodes()[*id];
    const bool has_room =
        host.op.traits().can_fuse && host.epilogue.size() < Node::longest_epilogue;
    const bool same_layer = host.layer == guest.layer && host.phase == guest.phase;
    return has_room && same_layer && host.outputs[0] == latest ? id : std::nullopt;
  }

  Graph& graph_;
  Table<TensorId, int> reads_;
  Table<TensorId, std::optional<OpId>> writer_;
};

}  // namespace

Table<TensorId, TensorId> fuse(Graph& graph) { return Fuser(graph).run(); }

}  // namespace snug::passes
