module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <optional>
#include <string>
#include <vector>

module snug.verify;

namespace snug {
namespace {

/// What the other checks take for granted.
void verify_problem(const Problem& problem) {
  if (problem.alignment < 1) throw InvalidPlan("the problem's alignment is not above 0");
  const auto is_tensor = [&](TensorId id) { return problem.tensors.contains(id); };
  for (const TensorId id : problem.tensors.ids()) {
    const Problem::Tensor& tensor = problem.tensors[id];
    if (tensor.bytes < 0)
      throw InvalidPlan(std::format(R"(tensor "{}" has a negative size)", tensor.name));
    if (tensor.replaces && !is_tensor(*tensor.replaces))
      throw InvalidPlan(
          std::format(R"(tensor "{}" replaces one that does not exist)", tensor.name));
  }
  for (const OpId id : problem.ops.ids()) {
    const Problem::Op& op = problem.ops[id];
    if (op.scratch < 0) throw InvalidPlan(std::format(R"("{}" has negative scratch)", op.name));
    if (!std::ranges::all_of(op.inputs, is_tensor) || !std::ranges::all_of(op.outputs, is_tensor))
      throw InvalidPlan(std::format(R"("{}" names a tensor that does not exist)", op.name));
  }
}

std::string output_of(const Problem& problem, const Problem::Op& op) {
  return op.outputs.empty() ? "its result"
                            : std::format(R"(tensor "{}")", problem.tensors[op.outputs[0]].name);
}

}  // namespace

void verify_order(const Problem& problem, const Schedule& schedule) {
  verify_problem(problem);
  Table<TensorId, bool> exists(problem.tensors.size(), true);
  for (const OpId op : problem.ops.ids())
    for (const TensorId output : problem.ops[op].outputs) exists[output] = false;
  Table<TensorId, std::optional<OpId>> replaced_by(problem.tensors.size());
  Table<OpId, bool> ran(problem.ops.size());

  for (std::size_t step = 0; step < schedule.size(); ++step) {
    const OpId id = schedule[step];
    if (!problem.ops.contains(id))
      throw InvalidPlan(std::format("step {} runs op {}, but there are only {}", step,
                                    static_cast<std::size_t>(id), problem.ops.size()));
    const Problem::Op& op = problem.ops[id];
    if (op.once && ran[id])
      throw InvalidPlan(std::format(R"(step {} runs "{}" again, which would change {} twice)", step,
                                    op.name, output_of(problem, op)));
    for (const TensorId input : op.inputs) {
      const auto& name = problem.tensors[input].name;
      if (!exists[input])
        throw InvalidPlan(std::format(R"(step {} ("{}") reads tensor "{}" before it is computed)",
                                      step, op.name, name));
      if (replaced_by[input])
        throw InvalidPlan(std::format(R"(step {} ("{}") reads tensor "{}" after "{}" changed it)",
                                      step, op.name, name, problem.ops[*replaced_by[input]].name));
    }
    for (const TensorId output : op.outputs) {
      exists[output] = true;
      if (const auto earlier = problem.tensors[output].replaces) replaced_by[*earlier] = id;
    }
    ran[id] = true;
  }

  for (const OpId id : problem.ops.ids())
    if (!ran[id])
      throw InvalidPlan(std::format(R"("{}" never runs, so {} is not written)",
                                    problem.ops[id].name, output_of(problem, problem.ops[id])));
}

}  // namespace snug
