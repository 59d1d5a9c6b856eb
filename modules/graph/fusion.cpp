// Fusion stops at the edge of a layer, because that is where strategies keep activations.
module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.graph;

namespace snug {
namespace {

constexpr std::size_t longest_epilogue = 4;

/// Makes `host` end with `guest`, which reads its first output.
void absorb(Graph::Node& host, const Graph::Node& guest) {
  Op& op = host.op;
  const std::size_t own_inputs = op.inputs.size();
  const bool comes_first = guest.op.inputs.front() == host.outputs[0];
  const TensorId other = comes_first ? guest.op.inputs.back() : guest.op.inputs.front();
  if (other != host.outputs[0]) {
    // The host would write over it before the guest had read it.
    std::erase_if(op.in_place, [&](InPlace pair) { return op.inputs[pair.input] == other; });
    op.inputs.push_back(other);
  }

  op.demand = [own = std::move(op.demand), extra = guest.op.demand](Index samples) {
    Demand demand = own(samples);
    demand.flops += extra(samples).flops;
    return demand;
  };
  op.kernel = [own = std::move(op.kernel), function = guest.op.pointwise, own_inputs,
               comes_first](Call call) {
    const float* operand = call.inputs.size() > own_inputs ? call.in(own_inputs) : call.out();
    std::array<Epilogue::Step, longest_epilogue> steps{
        {{function, comes_first ? call.out() : operand, comes_first ? operand : call.out()}}};
    std::ranges::copy(call.epilogue.steps, steps.begin() + 1);  // those absorbed later
    call.epilogue = {call.out(), std::span(steps).first(call.epilogue.steps.size() + 1)};
    call.inputs = call.inputs.first(own_inputs);
    own(call);
  };
  op.pointwise = nullptr;
  op.gradient = nullptr;
  host.name += '+' + guest.op.type;
  host.outputs[0] = guest.outputs[0];
}

/// Takes in a graph's nodes in order.
class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : reads_(graph.tensors().size()), writer_(graph.tensors().size()), gone_(reads_.size()) {
    for (const TensorId id : graph.tensors().ids()) reads_[id] = graph.tensors()[id].result ? 1 : 0;
    for (const OpId id : graph.nodes().ids())
      for (const TensorId input : graph.nodes()[id].op.inputs) ++reads_[input];
  }

  void take(Graph::Node node) {
    std::optional<OpId> place = host_for(node);
    if (place) {
      gone_[nodes_[*place].outputs[0]] = true;
      absorb(nodes_[*place], node);
      ++guests_[*place];
    } else {
      place = nodes_.add(std::move(node));
      guests_.add(0);
    }
    for (const TensorId output : nodes_[*place].outputs) writer_[output] = place;
  }

  Table<OpId, Graph::Node> release_nodes() { return std::move(nodes_); }
  const Table<TensorId, bool>& gone() const { return gone_; }

 private:
  /// Only the writer of the latest input will do, since the other must be there when it runs.
  std::optional<OpId> host_for(const Graph::Node& guest) const {
    if (!guest.op.pointwise) return std::nullopt;
    const TensorId first = guest.op.inputs.front();
    const TensorId last = guest.op.inputs.back();
    const TensorId latest = writer_[first] > writer_[last] ? first : last;
    const std::optional<OpId> id = writer_[latest];
    if (!id || reads_[latest] > 1 || guests_[*id] == longest_epilogue) return std::nullopt;
    if (first != last && writer_[first] == writer_[last]) return std::nullopt;
    const Graph::Node& host = nodes_[*id];
    const bool beside = host.site.layer == guest.site.layer && host.site.phase == guest.site.phase;
    return beside && host.op.can_fuse && host.outputs[0] == latest ? id : std::nullopt;
  }

  Table<TensorId, int> reads_;
  Table<TensorId, std::optional<OpId>> writer_;
  Table<TensorId, bool> gone_;
  Table<OpId, Graph::Node> nodes_;
  Table<OpId, std::size_t> guests_;
};

}  // namespace

Table<TensorId, TensorId> Graph::fuse() {
  Fuser fuser(*this);
  for (const OpId id : nodes_.ids()) fuser.take(std::move(nodes_[id]));
  nodes_ = fuser.release_nodes();
  return remove_tensors(fuser.gone());
}

}  // namespace snug
