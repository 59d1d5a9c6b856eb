#include "graph.hpp"

#include <snug/profile.hpp>

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

namespace anneal {
namespace {

using snug::sdk::in_place;
using snug::sdk::inputs;
using snug::sdk::outputs;
using Tensors = std::span<const snug_tensor* const>;

bool persistent(const snug_tensor& tensor) { return (tensor.flags & SNUG_TENSOR_PERSISTENT) != 0; }

Bytes counted_bytes(const snug_tensor& tensor) {
  return static_cast<Bytes>(snug::sdk::transient_bytes(tensor));
}

/// Whether `pair` applies whenever its input is read for the last time.
bool usable(const snug_op& op, snug_in_place pair, Tensors tensors) {
  const std::uint32_t donor = op.inputs[pair.input];
  const snug_tensor& output = *tensors[op.outputs[pair.output]];
  return output.replaces == SNUG_NO_INDEX &&
         counted_bytes(output) == counted_bytes(*tensors[donor]) &&
         snug::sdk::may_overwrite(op, pair.output, donor);
}

std::vector<snug_in_place> usable_pairs(const snug_op& op, std::span<const Operand> operands,
                                        Tensors tensors) {
  const auto position = [&](std::uint32_t tensor) {
    return static_cast<std::uint32_t>(std::ranges::find(operands, tensor, &Operand::tensor) -
                                      operands.begin());
  };
  std::vector<snug_in_place> pairs;
  for (const snug_in_place pair : in_place(op))
    if (!persistent(*tensors[op.inputs[pair.input]]) && usable(op, pair, tensors))
      pairs.push_back({position(op.outputs[pair.output]), position(op.inputs[pair.input])});
  std::ranges::stable_sort(pairs, {}, &snug_in_place::output);
  return pairs;
}

Op reduce(const snug_op& raw, Tensors tensors, std::span<const std::uint32_t> twins) {
  std::vector<std::uint32_t> reads;
  for (const std::uint32_t input : inputs(raw)) {
    const snug_tensor& tensor = *tensors[input];
    if (!persistent(tensor) || tensor.producer != SNUG_NO_INDEX) reads.push_back(input);
    if (twins[input] != SNUG_NO_INDEX) reads.push_back(twins[input]);
  }
  std::ranges::sort(reads);
  reads.erase(std::ranges::unique(reads).begin(), reads.end());

  Op op{.allocates = static_cast<Bytes>(raw.scratch_bytes),
        .cost = raw.cost,
        .repeatable = (raw.flags & SNUG_OP_ONCE) == 0};
  for (const std::uint32_t tensor : reads) op.operands.push_back({tensor, Access::Read});
  for (const std::uint32_t output : outputs(raw)) {
    const snug_tensor& tensor = *tensors[output];
    op.operands.push_back({output, Access::Write});
    if (tensor.replaces == SNUG_NO_INDEX)
      op.allocates += counted_bytes(tensor);
    else
      op.operands.push_back({twins[tensor.replaces], Access::Destroy});
    if (tensor.replaces != SNUG_NO_INDEX || persistent(tensor)) op.repeatable = false;
  }
  op.in_place = usable_pairs(raw, op.operands, tensors);
  return op;
}

}  // namespace

Graph::Graph(const snug::sdk::Request& request) {
  const Tensors raw = request.tensors();
  for (const snug_tensor* tensor : raw)
    tensors.push_back(
        {counted_bytes(*tensor), tensor->producer, (tensor->flags & SNUG_TENSOR_RESULT) != 0});

  std::vector<std::uint32_t> twins(raw.size(), SNUG_NO_INDEX);
  for (const snug_tensor* tensor : raw) {
    if (tensor->replaces == SNUG_NO_INDEX) continue;
    twins[tensor->replaces] = static_cast<std::uint32_t>(tensors.size());
    tensors[tensor->replaces].result = false;
    tensors.emplace_back();
  }

  std::vector<bool> read(raw.size());
  ops.reserve(request.ops().size());
  for (const snug_op* op : request.ops()) {
    ops.push_back(reduce(*op, raw, twins));
    for (const std::uint32_t input : inputs(*op)) read[input] = true;
  }
  for (std::size_t id = 0; id < raw.size(); ++id)
    if (!read[id] && !tensors[id].result && tensors[id].producer == SNUG_NO_INDEX)
      unread_inputs += tensors[id].bytes;
}

Bytes Graph::least_peak() const {
  Bytes given = 0;
  for (const Tensor& tensor : tensors)
    if (tensor.producer == SNUG_NO_INDEX) given += tensor.bytes;
  Bytes least = std::max(given, result_bytes());

  for (const Op& op : ops) {
    Bytes bytes = op.allocates;
    std::uint32_t placed = SNUG_NO_INDEX;
    for (const auto [output, input] : op.in_place)
      if (std::exchange(placed, output) != output)
        bytes -= tensors[op.operands[input].tensor].bytes;
    for (const auto [tensor, access] : op.operands)
      if (access == Access::Read) bytes += tensors[tensor].bytes;
    least = std::max(least, bytes);
  }
  return least;
}

Bytes Graph::result_bytes() const {
  Bytes bytes = 0;
  for (const Tensor& tensor : tensors)
    if (tensor.result) bytes += tensor.bytes;
  return bytes;
}

double Graph::mean_cost() const {
  double total = 0;
  for (const Op& op : ops) total += op.cost;
  return total > 0 ? total / static_cast<double>(ops.size()) : 1;
}

double Graph::mean_bytes() const {
  double total = 0;
  double count = 0;
  for (const Tensor& tensor : tensors) {
    total += static_cast<double>(tensor.bytes);
    count += tensor.bytes > 0 ? 1 : 0;
  }
  return total > 0 ? total / count : 1;
}

}  // namespace anneal
