module;
#include <algorithm>
#include <utility>
#include <vector>

module snug.budget;

namespace snug {
namespace {

Bytes peak(const Problem& problem, const Schedule& schedule, Sharing sharing) {
  return persistent_bytes(problem) + peak_of(problem, schedule, sharing);
}

Bytes peak_without_recomputing(const PlanRequest& request, const Problem& problem) {
  return persistent_bytes(problem) + plain_peak(request, problem);
}

std::vector<PlanReport::Layer> layers_of(const Problem& problem, const Schedule& schedule) {
  std::vector<PlanReport::Layer> layers;
  for (const ChainLayer& chain : chain_of(problem)) {
    const Problem::Layer& layer = problem.layers[layers.size()];
    layers.push_back(
        {layer.name, layer.type, chain.flops, 0, chain.output_bytes + chain.saved_bytes});
  }
  // A weight counts as it is held, whatever its dtype, in the first layer that reads it.
  Table<TensorId, bool> counted(problem.tensors.size());
  for (const OpId op : problem.ops.ids())
    for (const TensorId id : problem.ops[op].inputs)
      if (problem.ops[op].phase == Phase::Forward &&
          problem.tensors[id].kind == TensorKind::Parameter && !std::exchange(counted[id], true))
        layers[problem.ops[op].layer].parameter_bytes += problem.tensors[id].bytes;
  Table<OpId, bool> ran(problem.ops.size());
  for (const OpId op : schedule)
    if (std::exchange(ran[op], true)) ++layers[problem.ops[op].layer].recomputed_ops;
  return layers;
}

}  // namespace

PlanReport explain(const PlanRequest& request, const Choice& choice, Bytes outside) {
  const Problem& problem = choice.workload.problem;
  const Lifetimes lifetimes = choice.offload
                                  ? choice.offload->lifetimes
                                  : lifetimes_of(problem, choice.schedule, request.sharing);
  const double computing = batch_cost(problem, choice.schedule, request.batch, choice.micro_batch);
  const double seconds = computing + (choice.offload ? choice.offload->traffic.seconds : 0);
  PlanReport report{.predicted_peak = outside + choice.bytes,
                    .arena = choice.plan.arena_bytes,
                    .strategy = choice.strategy,
                    .batch = request.batch,
                    .micro_batch = choice.micro_batch,
                    .statistics = statistics_of(problem, choice.schedule, lifetimes),
                    .strategy_is_pinned = request.strategy.has_value(),
                    .step_seconds = seconds,
                    .estimated_seconds = seconds,
                    .layers = layers_of(problem, choice.schedule)};
  report.largest_name = problem.tensors[*report.statistics.largest].name;
  report.largest_bytes = problem.tensors[*report.statistics.largest].bytes;
  const double unrepeated =
      batch_cost(problem, baseline(problem), request.batch, choice.micro_batch);
  if (report.statistics.counters.recomputations > 0)
    report.extra_compute = computing / unrepeated - 1;

  const auto [whole, whole_overhead] = request.workload(request.batch);
  const Bytes whole_peak = peak_without_recomputing(request, whole);
  const Bytes unrepeated_peak = peak_without_recomputing(request, problem);
  report.plain_peak =
      report.predicted_peak - report.arena - choice.workload.overhead + whole_overhead + whole_peak;
  report.slowdown = seconds / cost_of(whole, baseline(whole)) - 1;

  const Bytes in_memory = peak(problem, choice.schedule, request.sharing);
  const auto saved = [&](Bytes otherwise) { return std::max<Bytes>(otherwise - in_memory, 0); };
  const auto without = [&](bool Sharing::* part) {
    Sharing sharing = request.sharing;
    sharing.*part = false;
    return saved(peak(problem, choice.schedule, sharing));
  };
  report.savings = {{"accumulation", std::max<Bytes>(whole_peak - unrepeated_peak, 0)},
                    {"checkpointing", saved(unrepeated_peak)},
                    {"reuse", without(&Sharing::reuse)},
                    {"in_place", without(&Sharing::in_place)},
                    {"early_release", without(&Sharing::early_release)},
                    {"late_allocation", without(&Sharing::late_allocation)},
                    {"reorder", saved(peak(problem, choice.answer, request.sharing))}};
  if (choice.offload) {
    report.savings.push_back({"offload", in_memory - report.statistics.peak});
    const Offloading& offloading = choice.plan.offloading;
    report.disk = {.bytes = offloading.disk_bytes(),
                   .source_bytes = offloading.source_bytes,
                   .read_per_update = choice.offload->traffic.read,
                   .written_per_update = choice.offload->traffic.written,
                   .segments = std::ssize(offloading.segment_starts) + 1,
                   .tiled_ops = std::ssize(offloading.tiled_steps)};
  }
  return report;
}

}  // namespace snug
