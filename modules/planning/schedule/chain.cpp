module;
#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.schedule;

namespace snug {
namespace {

using Producers = Table<TensorId, std::optional<OpId>>;

void require_layer(const Problem& problem, std::uint32_t layer) {
  if (layer >= problem.layers.size())
    throw InputError("it names layer " + std::to_string(layer) + ", but there are only " +
                     std::to_string(problem.layers.size()));
}

/// Calls `visit(reader, tensor, writer)` for each read of an activation of the forward pass.
template <class Visit>
void for_each_activation_read(const Problem& problem, Visit visit) {
  const Producers producer = producers(problem);
  for (const OpId reader : problem.ops.ids())
    for (const TensorId input : problem.ops[reader].inputs)
      if (producer[input] && problem.ops[*producer[input]].phase == Phase::Forward &&
          !problem.tensors[input].persistent)
        visit(problem.ops[reader], input, problem.ops[*producer[input]]);
}

/// Appends `op`, after whatever rebuilds its missing inputs. Iterative, since chains are long.
void append_with_inputs(const Problem& problem, const Producers& producer, OpId op,
                        Table<TensorId, bool>& missing, Schedule& schedule) {
  std::vector<OpId> pending{op};
  while (!pending.empty()) {
    const Problem::Op& next = problem.ops[pending.back()];
    const auto absent = std::ranges::find_if(next.inputs, [&](TensorId id) { return missing[id]; });
    if (absent != next.inputs.end()) {
      pending.push_back(*producer[*absent]);
      continue;
    }
    for (const TensorId output : next.outputs) missing[output] = false;
    schedule.push_back(pending.back());
    pending.pop_back();
  }
}

Schedule without_unread_repeats(const Problem& problem, const Schedule& schedule) {
  Table<OpId, std::size_t> first_run(problem.ops.size(), schedule.size());
  for (std::size_t step = schedule.size(); step-- > 0;) first_run[schedule[step]] = step;

  Table<TensorId, bool> wanted(problem.tensors.size());
  Schedule kept;
  for (std::size_t step = schedule.size(); step-- > 0;) {
    const Problem::Op& op = problem.ops[schedule[step]];
    const bool read = std::ranges::any_of(op.outputs, [&](TensorId id) { return wanted[id]; });
    if (!read && step != first_run[schedule[step]]) continue;
    for (const TensorId output : op.outputs) wanted[output] = false;
    for (const TensorId input : op.inputs) wanted[input] = true;
    kept.push_back(schedule[step]);
  }
  std::ranges::reverse(kept);
  return kept;
}

}  // namespace

std::vector<ChainLayer> chain_of(const Problem& problem) {
  std::vector<ChainLayer> chain(problem.layers.size());
  if (chain.empty()) return chain;

  Table<TensorId, bool> passed_on(problem.tensors.size());
  Table<TensorId, bool> saved(problem.tensors.size());
  for_each_activation_read(problem, [&](const auto& reader, TensorId tensor, const auto& writer) {
    if (reader.phase != Phase::Forward) saved[tensor] = true;
    if (reader.phase == Phase::Forward && reader.layer != writer.layer) passed_on[tensor] = true;
  });

  for (const OpId id : problem.ops.ids()) {
    const Problem::Op& op = problem.ops[id];
    if (op.phase == Phase::Update) continue;
    ChainLayer& layer = chain[op.layer];
    (op.phase == Phase::Forward ? layer.forward_cost : layer.backward_cost) += op.cost;
    layer.flops += op.flops;
    for (const TensorId output : op.outputs)
      if (passed_on[output] || saved[output])
        (passed_on[output] ? layer.output_bytes : layer.saved_bytes) +=
            problem.tensors[output].bytes;
  }
  return chain;
}

Schedule schedule_keeping(const Problem& problem, std::span<const std::uint32_t> layers) {
  std::vector<bool> kept(problem.layers.size());
  std::uint32_t last_kept = 0;
  for (const std::uint32_t layer : layers) {
    require_layer(problem, layer);
    kept[layer] = true;
    last_kept = std::max(last_kept, layer);
  }
  if (last_kept == 0) return baseline(problem);

  Table<TensorId, bool> missing(problem.tensors.size());
  for_each_activation_read(problem, [&](const auto&, TensorId tensor, const auto& writer) {
    missing[tensor] = writer.layer < last_kept && !writer.once;
  });
  for_each_activation_read(problem, [&](const auto& reader, TensorId tensor, const auto& writer) {
    if (reader.phase == Phase::Forward && reader.layer != writer.layer && kept[reader.layer])
      missing[tensor] = false;
  });

  const Producers producer = producers(problem);
  Schedule schedule;
  for (const OpId op : problem.ops.ids()) {
    if (problem.ops[op].phase == Phase::Forward)
      schedule.push_back(op);
    else
      append_with_inputs(problem, producer, op, missing, schedule);
  }
  return schedule;
}

Schedule schedule_from_chain(const Problem& problem, std::span<const ChainAction> actions) {
  std::vector<Schedule> forward(problem.layers.size());
  std::vector<Schedule> backward(problem.layers.size());
  Schedule update;
  for (const OpId id : problem.ops.ids()) {
    const Problem::Op& op = problem.ops[id];
    if (op.phase == Phase::Update) {
      update.push_back(id);
    } else {
      require_layer(problem, op.layer);
      (op.phase == Phase::Forward ? forward : backward)[op.layer].push_back(id);
    }
  }

  Schedule schedule;
  for (const auto [pass, layer] : actions) {
    require_layer(problem, layer);
    Schedule& ops = (pass == Phase::Forward ? forward : backward)[layer];
    schedule.insert(schedule.end(), ops.begin(), ops.end());
    if (pass == Phase::Forward) std::erase_if(ops, [&](OpId op) { return problem.ops[op].once; });
  }
  schedule.insert(schedule.end(), update.begin(), update.end());
  return without_unread_repeats(problem, schedule);
}

}  // namespace snug
