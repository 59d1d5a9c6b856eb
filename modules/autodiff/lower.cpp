module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.autodiff;

namespace snug {
namespace {

// The cost model has a typical core for each instruction set, and not this machine's, so that a
// plan repeats.
double flops_per_second(Isa isa) {
  constexpr std::array rates{25e9, 90e9, 150e9};
  return rates.at(static_cast<std::size_t>(isa));
}

double product_flops_per_second(const Cpu& cpu) {
  if (cpu.arithmetic == Arithmetic::Bf16Amx) return 600e9;
  return cpu.multiplies_pairs() ? 350e9 : flops_per_second(cpu.isa);
}

constexpr double bytes_per_second = 20e9;
constexpr double seconds_per_call = 2e-6;

/// Of an op's work, what its busiest thread has.
double longest_share(Index pieces, int threads) {
  if (pieces == 0) return 1.0 / threads;
  return static_cast<double>(divide_up(pieces, threads)) / static_cast<double>(pieces);
}

/// For each tile, an op goes through its other operands again.
void add_cuts(const Graph& graph, const Problem& problem, const OpTraits& traits, Index samples,
              Problem::Op& op) {
  // Pairs of bf16 count their units from the start of each sequence, and tiles would not.
  const bool sums_by_sequence =
      graph.cpu().multiplies_pairs() && samples > 1 && !graph.type(op.outputs[0]).per_sample;
  op.tile_cost = {seconds_per_call, seconds_per_call};
  std::size_t operand = 0;
  for (const auto* operands : {&op.inputs, &op.outputs})
    for (const TensorId id : *operands) {
      const bool is_whole = traits.needs_whole(operand++);
      const TensorType type = graph.type(id);
      op.tile_cost[type.per_sample ? TileAxis::Weights : TileAxis::Activations] +=
          static_cast<double>(problem.tensors[id].bytes) / bytes_per_second / graph.cpu().threads;
      if (const auto rows = rows_for_tiles(traits, type);
          rows && !is_whole && !(type.per_sample && sums_by_sequence))
        op.cuts.push_back({id, rows->axis, bytes_of(type.dtype, rows->unit * rows->width)});
    }
}

Problem::Op lower_op(const Graph& graph, const Problem& problem, OpId id, Index samples) {
  const Graph::Node& node = BoundNode(graph, id).node();  // refused now, if it has no kernel
  const Demand demand = graph.demand(id, samples);
  OpTraits traits = node.op.traits();
  // The op would write over an input of its epilogue, or one of another size, before that was read.
  const auto read_later = std::span(node.inputs).subspan(node.own_inputs());
  std::erase_if(traits.in_place, [&](InPlace pair) {
    return pair.input >= node.own_inputs() || pair.output >= node.outputs.size() ||
           graph.type(node.inputs[pair.input]).dtype !=
               graph.type(node.outputs[pair.output]).dtype ||
           std::ranges::count(read_later, node.inputs[pair.input]) > 0;
  });
  double traffic = 0;
  for (const auto* operands : {&node.inputs, &node.outputs})
    for (const TensorId operand : *operands)
      traffic += static_cast<double>(problem.tensors[operand].bytes);
  const Cpu& cpu = graph.cpu();
  const double other_flops = demand.flops - demand.product_flops + demand.extra_flops;
  const double work = demand.product_flops / product_flops_per_second(cpu) +
                      other_flops / flops_per_second(cpu.isa) + traffic / bytes_per_second;
  const auto has_effect = [&](TensorId output) {
    return problem.tensors[output].replaces || problem.tensors[output].kind == TensorKind::Gradient;
  };
  Problem::Op op{.name = node.name,
                 .inputs = node.inputs,
                 .outputs = node.outputs,
                 .in_place = traits.in_place,
                 .scratch = align_up(demand.scratch),
                 .cost = seconds_per_call + work * longest_share(demand.pieces, cpu.threads),
                 .flops = demand.flops,
                 .phase = node.phase,
                 .layer = node.layer,
                 .once = traits.once || std::ranges::any_of(node.outputs, has_effect),
                 .tile_scratch = align_up(demand.tile_scratch)};
  add_cuts(graph, problem, traits, samples, op);
  return op;
}

}  // namespace

Problem lower(const Graph& graph, Index samples, bool accumulates) {
  Problem problem{.tensors = Table<TensorId, Problem::Tensor>(graph.tensors().size()),
                  .ops = Table<OpId, Problem::Op>(graph.nodes().size()),
                  .alignment = tensor_alignment};
  Bytes total = 0;
  for (const TensorId id : graph.tensors().ids()) {
    const Graph::Tensor& tensor = graph.tensors()[id];
    const Bytes bytes = align_up(tensor.type.bytes_for(samples));
    total = checked_add(total, bytes);  // so that no later sum of sizes can overflow
    problem.tensors[id] = {
        .name = tensor.name,
        .bytes = bytes,
        .kind = tensor.kind,
        .persistent = tensor.persistent() || (accumulates && tensor.kind == TensorKind::Gradient),
        .result = tensor.result,
        .replaces = tensor.replaces,
        .has_source = tensor.source != nullptr};
  }
  for (const OpId id : graph.nodes().ids()) problem.ops[id] = lower_op(graph, problem, id, samples);
  for (const Graph::Layer& layer : graph.layers())
    problem.layers.push_back({layer.name, layer.type, layer.parameters});
  return problem;
}

double flops_taking(double seconds, const Cpu& cpu) {
  return seconds * flops_per_second(cpu.isa) * cpu.threads;
}

}  // namespace snug
