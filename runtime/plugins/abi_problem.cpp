module;
#include <snug/plugin.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

module snug.plugins;

import :abi;

namespace snug {
namespace {

static_assert(static_cast<int>(TensorKind::Input) == SNUG_INPUT &&
              static_cast<int>(TensorKind::Gradient) == SNUG_GRADIENT &&
              static_cast<int>(Phase::Update) == SNUG_UPDATE);

template <class Id>
std::uint32_t index_of(std::optional<Id> id) {
  return id ? static_cast<std::uint32_t>(*id) : SNUG_NO_INDEX;
}

std::uint32_t flag_if(bool condition, std::uint32_t flag) { return condition ? flag : 0; }

}  // namespace

AbiProblem::AbiProblem(const Problem& problem) {
  tensors_.items.reserve(problem.tensors.size());
  ops_.items.reserve(problem.ops.size());
  layers_.items.reserve(problem.layers.size());
  add_tensors(problem);
  add_ops(problem);
  add_layers(problem);
  problem_ = {.size = sizeof(snug_problem),
              .tensors = tensors_.pointers.data(),
              .tensor_count = tensors_.pointers.size(),
              .ops = ops_.pointers.data(),
              .op_count = ops_.pointers.size(),
              .layers = layers_.pointers.data(),
              .layer_count = layers_.pointers.size()};
}

void AbiProblem::add_tensors(const Problem& problem) {
  const auto producer = producers(problem);
  for (const TensorId id : problem.tensors.ids()) {
    const Problem::Tensor& tensor = problem.tensors[id];
    tensors_.add({.size = sizeof(snug_tensor),
                  .kind = static_cast<std::uint32_t>(tensor.kind),
                  .name = tensor.name.c_str(),
                  .bytes = static_cast<std::uint64_t>(tensor.bytes),
                  .flags = flag_if(tensor.persistent, SNUG_TENSOR_PERSISTENT) |
                           flag_if(tensor.result, SNUG_TENSOR_RESULT),
                  .producer = index_of(producer[id]),
                  .replaces = index_of(tensor.replaces)});
  }
}

void AbiProblem::add_ops(const Problem& problem) {
  for (const OpId id : problem.ops.ids()) {
    const Problem::Op& op = problem.ops[id];
    for (const auto* list : {&op.inputs, &op.outputs})
      for (const TensorId tensor : *list) operands_.push_back(static_cast<std::uint32_t>(tensor));
    for (const InPlace pair : op.in_place) in_place_.push_back({pair.output, pair.input});
  }
  const std::uint32_t* operands = operands_.data();
  const snug_in_place* pairs = in_place_.data();
  for (const OpId id : problem.ops.ids()) {
    const Problem::Op& op = problem.ops[id];
    const bool in_layer = op.phase != Phase::Update && !problem.layers.empty();
    ops_.add({.size = sizeof(snug_op),
              .phase = static_cast<std::uint32_t>(op.phase),
              .name = op.name.c_str(),
              .inputs = operands,
              .input_count = op.inputs.size(),
              .outputs = operands + op.inputs.size(),
              .output_count = op.outputs.size(),
              .in_place = pairs,
              .in_place_count = op.in_place.size(),
              .scratch_bytes = static_cast<std::uint64_t>(op.scratch),
              .cost = op.cost,
              .flags = flag_if(op.once, SNUG_OP_ONCE),
              .layer = in_layer ? op.layer : SNUG_NO_INDEX});
    operands += op.inputs.size() + op.outputs.size();
    pairs += op.in_place.size();
  }
}

void AbiProblem::add_layers(const Problem& problem) {
  const std::vector<ChainLayer> chain = chain_of(problem);
  for (std::size_t i = 0; i < chain.size(); ++i)
    layers_.add({.size = sizeof(snug_layer),
                 .name = problem.layers[i].name.c_str(),
                 .type = problem.layers[i].type.c_str(),
                 .forward_cost = chain[i].forward_cost,
                 .backward_cost = chain[i].backward_cost,
                 .output_bytes = static_cast<std::uint64_t>(chain[i].output_bytes),
                 .saved_bytes = static_cast<std::uint64_t>(chain[i].saved_bytes),
                 .parameter_count = static_cast<std::uint64_t>(problem.layers[i].parameters)});
}

}  // namespace snug
