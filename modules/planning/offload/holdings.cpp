module;
#include <cstddef>
#include <optional>
#include <vector>

module snug.offload;

import :holdings;

namespace snug {
namespace {

void note(Holding& holding, const Holding::Use& use) {
  if (holding.uses.empty() || holding.uses.back().step != use.step) {
    holding.uses.push_back(use);
  } else if (use.output) {
    holding.uses.back().after = use.after;
    holding.uses.back().output = use.output;
  }
}

}  // namespace

std::vector<Holding> holdings_of(const Problem& problem, const Schedule& schedule,
                                 const Lifetimes& lifetimes, const OffloadRequest& request) {
  std::vector<Holding> holdings;
  holdings.reserve(lifetimes.buffers.size());
  for (std::size_t buffer = 0; buffer < lifetimes.buffers.size(); ++buffer)
    holdings.push_back({.size = lifetimes.buffers[buffer].size,
                        .kind = lifetimes.kinds[buffer],
                        .buffer = buffer,
                        .movable = request.sharing.reuse});
  Table<TensorId, std::optional<std::size_t>> holder = lifetimes.inputs;
  for (const TensorId id : persistent_order(problem)) {
    const bool must_offload = request.pinned && (*request.pinned)[id];
    holder[id] = holdings.size();
    holdings.push_back({.size = problem.tensors[id].bytes,
                        .kind = problem.tensors[id].kind,
                        .movable = !request.pinned || must_offload,
                        .must_offload = must_offload});
  }

  for (Index step = 0; step < std::ssize(schedule); ++step) {
    const Problem::Op& op = problem.ops[schedule[step]];
    const bool updates = op.phase == Phase::Update;
    for (const TensorId id : op.inputs) note(holdings[*holder[id]], {step, id, id, updates});
    for (std::size_t output = 0; output < op.outputs.size(); ++output) {
      const TensorId id = op.outputs[output];
      const Problem::Tensor& tensor = problem.tensors[id];
      holder[id] = tensor.persistent ? holder[tensor.replaces.value_or(id)]
                                     : lifetimes.steps[step].outputs[output];
      Holding& holding = holdings[*holder[id]];
      note(holding, {step, id, id, updates, output});
      if (tensor.result) holding.movable = false;
    }
  }

  // What fills one block of the tier at most would save less than its transfers take to describe.
  for (Holding& holding : holdings)
    if (!holding.must_offload && (holding.uses.empty() || holding.size <= problem.alignment))
      holding.movable = false;
  return holdings;
}

}  // namespace snug
