module;
#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

module snug.pack;

namespace snug {

Plan place(const Problem& problem, const Schedule& schedule, const Lifetimes& lifetimes,
           PackOptions options, Bytes reserved) {
  Plan plan{.homes = Table<TensorId, std::optional<Bytes>>(problem.tensors.size()),
            .offloading = lifetimes.offloading};
  for (const TensorId id : persistent_order(problem))
    if (!plan.offloading.slot_of(id))
      plan.homes[id] =
          std::exchange(plan.floor, checked_add(plan.floor, problem.tensors[id].bytes));
  for (const TensorId id : problem.tensors.ids())
    if (const auto earlier = problem.tensors[id].replaces) plan.homes[id] = plan.homes[*earlier];

  plan.floor = std::max(plan.floor, reserved);
  if (options.capacity) *options.capacity -= plan.floor;
  const Packing packing = pack(lifetimes.buffers, options);
  plan.arena_bytes = checked_add(plan.floor, packing.height);
  for (const TensorId id : problem.tensors.ids())
    if (plan.offloading.slot_of(id))
      plan.arena_bytes = std::max(plan.arena_bytes,
                                  plan.floor + std::min(problem.tensors[id].bytes, staging_bytes));
  const auto address = [&](std::size_t buffer) { return plan.floor + packing.offsets[buffer]; };

  for (std::size_t index = 0; index < lifetimes.transferred.size(); ++index)
    plan.offloading.transfers[index].address = address(lifetimes.transferred[index]);
  for (const TensorId id : problem.tensors.ids())
    if (lifetimes.inputs[id]) plan.homes[id] = address(*lifetimes.inputs[id]);
  for (std::size_t index = 0; index < schedule.size(); ++index) {
    const Lifetimes::Step& uses = lifetimes.steps[index];
    Plan::Step step{.op = schedule[index], .scratch = uses.scratch ? address(*uses.scratch) : 0};
    for (std::size_t output = 0; output < uses.outputs.size(); ++output)
      step.outputs.push_back(uses.outputs[output]
                                 ? address(*uses.outputs[output])
                                 : *plan.homes[problem.ops[step.op].outputs[output]]);
    plan.steps.push_back(std::move(step));
  }
  return plan;
}

}  // namespace snug
