module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <format>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.verify;

import :region;
import :replay;

namespace snug {

Replay::Replay(const Problem& problem, const Plan& plan, Occasion occasion)
    : problem_(problem), plan_(plan), occasion_(occasion) {
  if (plan.homes.size() != problem.tensors.size()) refuse("is for another problem");
  const auto producer = producers(problem);
  for (const TensorId id : problem.tensors.ids()) {
    const Problem::Tensor& tensor = problem.tensors[id];
    if (producer[id] && (!tensor.persistent || tensor.replaces)) continue;
    const std::optional<Bytes> slot = plan.offloading.slot_of(id);
    if (slot ? !tensor.persistent : !plan.homes[id])
      refuse(std::format("gives {} no address", name(id)));
    const Range home = slot ? checked_slot(id, *slot) : checked(*plan.homes[id], tensor.bytes, id);
    if (slot) checked(plan.floor, tensor.bytes, id);  // it passes through there between runs
    Region& region = slot ? tier_ : arena_;
    if (const auto other = region.first_tenant(home))
      refuse(std::format("puts {} over {}", name(id), name(other)));
    if (tensor.persistent && !slot && home.begin + home.size > plan.floor)
      refuse(std::format("puts {} above its floor", name(id)));
    region.settle(id, home.begin);
    latest_[id] = true;
  }
}

std::vector<std::vector<Bytes>> Replay::run() {
  std::vector<std::vector<Bytes>> inputs(plan_.steps.size());
  for (Index index = 0; index < std::ssize(inputs); ++index) {
    transfer_before(index);
    const Problem::Op& op = problem_.ops[plan_.steps[index].op];
    where_ = std::format(R"(step {} ("{}"))", index, op.name);
    if (occasion_.updates || op.phase != Phase::Update) inputs[index] = compute(plan_.steps[index]);
  }
  transfer_before(std::ssize(inputs));
  where_ = "the end of the program";
  require_stored();
  for (const TensorId id : problem_.tensors.ids())
    if (problem_.tensors[id].result && (occasion_.updates || latest_[id])) read(id);
  return inputs;
}

std::vector<Bytes> Replay::compute(const Plan::Step& step) {
  const Problem::Op& op = problem_.ops[step.op];
  if (step.outputs.size() != op.outputs.size()) refuse("has the wrong number of addresses");

  std::vector<Bytes> inputs;
  inputs.reserve(op.inputs.size());
  for (const TensorId input : op.inputs) inputs.push_back(read(input));

  const Range scratch = checked(step.scratch, op.scratch, std::nullopt);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    if (scratch.overlaps(range_of(op.inputs[i], inputs[i])))
      refuse(std::format("puts its scratch over {}, which it reads", name(op.inputs[i])));
  require_still(scratch, /*writes=*/true);
  evict(scratch, std::nullopt);

  for (std::uint32_t output = 0; output < op.outputs.size(); ++output) {
    const TensorId id = op.outputs[output];
    const Range range = checked(step.outputs[output], problem_.tensors[id].bytes, id);
    if (range.overlaps(scratch)) refuse(std::format("puts its scratch over {}", name(id)));
    for (std::size_t other = 0; other < output; ++other)
      if (range.overlaps(range_of(op.outputs[other], step.outputs[other])))
        refuse(std::format("writes {} over {}", name(id), name(op.outputs[other])));
    check_against_inputs(op, output, range, inputs);
    write(id, range);
  }
  return inputs;
}

void Replay::refuse(const std::string& fault) const { throw InvalidPlan(where_ + " " + fault); }

std::string Replay::name(std::optional<TensorId> id) const {
  return id ? std::format(R"(tensor "{}")", problem_.tensors[*id].name) : "its scratch";
}

Range Replay::checked(Bytes address, Bytes size, std::optional<TensorId> owner) const {
  if (address < 0 || size > plan_.arena_bytes || address > plan_.arena_bytes - size)
    refuse(std::format("puts {} outside the arena", name(owner)));
  if (address % problem_.alignment != 0) refuse(std::format("misaligns {}", name(owner)));
  return {address, size};
}

Bytes Replay::read(TensorId id) const {
  const std::optional<Bytes> address = arena_.address_of(id);
  if (!address)
    refuse(
        std::format("reads {} {}", name(id),
                    tier_.address_of(id) ? "while it is offloaded" : "after it was overwritten"));
  require_still(range_of(id, *address), /*writes=*/false);
  return *address;
}

void Replay::check_against_inputs(const Problem::Op& op, std::uint32_t output, const Range& range,
                                  const std::vector<Bytes>& inputs) const {
  const TensorId id = op.outputs[output];
  for (std::uint32_t input = 0; input < inputs.size(); ++input) {
    const bool same_address = range.begin == inputs[input];
    if (problem_.tensors[id].replaces == op.inputs[input]) {
      if (!same_address) refuse(std::format("moves {} as it changes it", name(id)));
    } else if (range.overlaps(range_of(op.inputs[input], inputs[input])) &&
               (!same_address || std::ranges::count(op.in_place, InPlace{output, input}) == 0)) {
      refuse(std::format("writes {} over {}, which it reads", name(id), name(op.inputs[input])));
    }
  }
}

void Replay::write(TensorId id, const Range& range) {
  const Problem::Tensor& tensor = problem_.tensors[id];
  if (tensor.persistent && !offloaded(id) && plan_.homes[id] != range.begin)
    refuse(std::format("writes {} away from its home", name(id)));
  // The first term of a gradient is added to what the last micro-batch left.
  if (tensor.persistent && !tensor.replaces && occasion_.accumulates && read(id) != range.begin)
    refuse(std::format("moves {} as it changes it", name(id)));
  require_still(range, /*writes=*/true);
  arena_.forget(id);
  tier_.forget(id);
  evict(range, id);
  arena_.settle(id, range.begin);
  latest_[id] = true;
  if (tensor.replaces) latest_[*tensor.replaces] = false;
}

void Replay::evict(const Range& range, std::optional<TensorId> writer) {
  while (const auto victim = arena_.first_tenant(range)) {
    const bool next_version = writer && problem_.tensors[*writer].replaces == victim;
    if (problem_.tensors[*victim].persistent && !offloaded(*victim) && !next_version)
      refuse(std::format("writes {} over {}, which must last", name(writer), name(victim)));
    arena_.forget(*victim);
  }
}

VerifiedPlan VerifiedPlan::verify(const Problem& problem, Plan plan) {
  Schedule order;
  for (const Plan::Step& step : plan.steps) order.push_back(step.op);
  verify_order(problem, order);

  auto inputs = Replay(problem, plan, {true, true, true}).run();
  if (plan.offloading.bytes == 0) return {std::move(plan), std::move(inputs)};
  // Each kind of pass leaves out other transfers, and must still find its inputs in the same place.
  for (const Occasion occasion :
       {Occasion{true, true, false}, Occasion{true, false, true}, Occasion{false, true, true},
        Occasion{false, true, false}, Occasion{false, false, true}}) {
    const auto found = Replay(problem, plan, occasion).run();
    for (std::size_t step = 0; step < found.size(); ++step)
      if (!found[step].empty() && found[step] != inputs[step])
        throw InvalidPlan(std::format(R"(step {} ("{}") needs a load that does not always run)",
                                      step, problem.ops[order[step]].name));
  }
  return {std::move(plan), std::move(inputs)};
}

}  // namespace snug
