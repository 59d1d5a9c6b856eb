module;
#include <algorithm>
#include <optional>
#include <vector>

module snug.schedule;

namespace snug {

const Problem::Cut* Problem::Op::cut_of(TensorId id) const {
  const auto found = std::ranges::find(cuts, id, &Cut::tensor);
  return found == cuts.end() ? nullptr : &*found;
}

Schedule baseline(const Problem& problem) {
  Schedule schedule;
  for (const OpId op : problem.ops.ids()) schedule.push_back(op);
  return schedule;
}

double cost_of(const Problem& problem, const Schedule& schedule) {
  double cost = 0;
  for (const OpId op : schedule) cost += problem.ops[op].cost;
  return cost;
}

Table<TensorId, std::optional<OpId>> producers(const Problem& problem) {
  Table<TensorId, std::optional<OpId>> producer(problem.tensors.size());
  for (const OpId op : problem.ops.ids())
    for (const TensorId output : problem.ops[op].outputs) producer[output] = op;
  return producer;
}

Bytes persistent_bytes(const Problem& problem) {
  Bytes total = 0;
  for (const TensorId id : persistent_order(problem))
    total = checked_add(total, problem.tensors[id].bytes);
  return total;
}

std::vector<TensorId> persistent_order(const Problem& problem) {
  std::vector<TensorId> order;
  for (const TensorId id : problem.tensors.ids())
    if (problem.tensors[id].persistent && !problem.tensors[id].replaces) order.push_back(id);
  std::ranges::stable_partition(
      order, [&](TensorId id) { return problem.tensors[id].kind != TensorKind::Gradient; });
  return order;
}

Problem aligned_to(Problem problem, Bytes alignment) {
  problem.alignment = alignment;
  for (const TensorId id : problem.tensors.ids())
    problem.tensors[id].bytes = align_up(problem.tensors[id].bytes, alignment);
  for (const OpId id : problem.ops.ids())
    for (Bytes* scratch : {&problem.ops[id].scratch, &problem.ops[id].tile_scratch})
      *scratch = align_up(*scratch, alignment);
  return problem;
}

}  // namespace snug
