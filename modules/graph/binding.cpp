module;
#include <algorithm>
#include <any>
#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

module snug.graph;

namespace snug {
namespace {

bool takes(const std::vector<DTypes>& wanted, const Graph& graph, std::span<const TensorId> ids) {
  for (std::size_t i = 0; i < ids.size(); ++i)
    if (!wanted[std::min(i, wanted.size() - 1)](graph.tensors()[ids[i]].type.dtype)) return false;
  return true;
}

std::string dtype_names(const Graph& graph, std::span<const TensorId> ids) {
  std::string names;
  for (const TensorId id : ids)
    names.append(names.empty() ? "" : ", ").append(traits_of(graph.type(id).dtype).name);
  return '(' + names + ')';
}

}  // namespace

const Kernel* find_kernel(const Graph& graph, const Graph::Node& node) {
  if (!takes({dtypes::floats}, graph, std::span(node.inputs).subspan(node.own_inputs())))
    return nullptr;
  for (const Kernel& kernel : node.op.definition->kernels)
    if (takes(kernel.inputs, graph, std::span(node.inputs).first(node.own_inputs())) &&
        takes(kernel.outputs, graph, node.outputs))
      return &kernel;
  return nullptr;
}

BoundNode::BoundNode(const Graph& graph, OpId id)
    : node_(&graph.nodes()[id]), kernel_(find_kernel(graph, *node_)) {
  if (!kernel_)
    throw Error('"' + node_->name + "\" has no kernel from " + dtype_names(graph, node_->inputs) +
                " to " + dtype_names(graph, node_->outputs));
  std::ranges::transform(node_->epilogue, epilogue_.begin(), [&](const Graph::Fused& fused) {
    return fused.op.definition->pointwise(fused.op.attributes, graph.cpu());
  });
}

void BoundNode::run(Call call) const {
  std::array<Epilogue::Step, Graph::Node::longest_epilogue> steps;
  const std::size_t own_inputs = node_->own_inputs();
  for (std::size_t i = 0, next = own_inputs; i < node_->epilogue.size(); ++i) {
    const Graph::Fused::Operand operand = node_->epilogue[i].operand;
    steps[i] = {epilogue_[i],
                operand == Graph::Fused::Operand::None ? nullptr : &call.inputs[next++],
                operand == Graph::Fused::Operand::Left};
  }
  call.epilogue = {std::span(steps).first(node_->epilogue.size())};
  call.inputs = call.inputs.first(own_inputs);
  kernel_->run(node_->op.attributes, call);
}

}  // namespace snug
