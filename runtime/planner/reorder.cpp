module;
#include <algorithm>
#include <cstddef>
#include <numeric>
#include <utility>
#include <vector>

module snug.planner;

namespace snug {
namespace {

std::vector<bool> steps_that_free(const Problem& problem, const Schedule& schedule) {
  Table<TensorId, bool> read_later(problem.tensors.size());
  for (const TensorId id : problem.tensors.ids()) read_later[id] = problem.tensors[id].result;

  std::vector<bool> frees(schedule.size());
  for (std::size_t step = schedule.size(); step-- > 0;) {
    const Problem::Op& op = problem.ops[schedule[step]];
    Bytes freed = -op.scratch;
    for (const TensorId output : op.outputs) {
      read_later[output] = false;
      if (!problem.tensors[output].persistent) freed -= problem.tensors[output].bytes;
    }
    for (const TensorId input : op.inputs)
      if (!std::exchange(read_later[input], true) && !problem.tensors[input].persistent)
        freed += problem.tensors[input].bytes;
    frees[step] = freed > 0;
  }
  return frees;
}

/// An update frees its gradient, but cannot come before the passes that measure that gradient.
void add_steps_that_measure(const Problem& problem, const Schedule& schedule,
                            std::vector<bool>& moves) {
  const auto is_gradient = [&](TensorId id) {
    return problem.tensors[id].kind == TensorKind::Gradient && !problem.tensors[id].persistent;
  };
  Table<TensorId, bool> is_measure(problem.tensors.size());
  for (std::size_t step = 0; step < schedule.size(); ++step) {
    const Problem::Op& op = problem.ops[schedule[step]];
    if (op.phase != Phase::Update || std::ranges::any_of(op.outputs, is_gradient) ||
        std::ranges::none_of(op.inputs,
                             [&](TensorId id) { return is_gradient(id) || is_measure[id]; }))
      continue;
    moves[step] = true;
    for (const TensorId id : op.outputs) is_measure[id] = !problem.tensors[id].persistent;
  }
}

/// A step that `moves` comes to follow the last earlier one to touch any of its operands.
Schedule hoisted(const Problem& problem, const Schedule& schedule, const std::vector<bool>& moves) {
  Table<TensorId, std::size_t> touched(problem.tensors.size());
  std::vector<std::size_t> anchor(schedule.size());
  for (std::size_t step = 0; step < schedule.size(); ++step) {
    const Problem::Op& op = problem.ops[schedule[step]];
    anchor[step] = moves[step] ? 0 : step;
    for (const auto* operands : {&op.inputs, &op.outputs})
      for (const TensorId id : *operands) anchor[step] = std::max(anchor[step], touched[id]);
    for (const auto* operands : {&op.inputs, &op.outputs})
      for (const TensorId id : *operands) touched[id] = anchor[step];
  }

  std::vector<std::size_t> steps(schedule.size());
  std::iota(steps.begin(), steps.end(), 0);
  std::ranges::stable_sort(steps, {}, [&](std::size_t step) { return anchor[step]; });
  Schedule moved;
  for (const std::size_t step : steps) moved.push_back(schedule[step]);
  return moved;
}

}  // namespace

Schedule updating_early(const Problem& problem, const Schedule& schedule) {
  std::vector<bool> updates;
  for (const OpId op : schedule) updates.push_back(problem.ops[op].phase == Phase::Update);
  return hoisted(problem, schedule, updates);
}

Schedule reordered(const Problem& problem, const Schedule& schedule) {
  std::vector<bool> moves = steps_that_free(problem, schedule);
  add_steps_that_measure(problem, schedule, moves);
  const Schedule moved = hoisted(problem, schedule, moves);
  // A moved op's outputs briefly sit beside its inputs, which can make a new peak.
  return peak_of(problem, moved) < peak_of(problem, schedule) ? moved : schedule;
}

}  // namespace snug
