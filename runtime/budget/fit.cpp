module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.budget;

import snug.autodiff;
import snug.executor;
import snug.loader;
import snug.models;
import snug.os;
import snug.pack;

namespace snug {
namespace {

/// What is held for each step of a plan: the executor's share, and the verified plan.
constexpr Bytes bytes_per_step = Executor::bytes_per_step + 256;

constexpr double refining_effort = 0.5;

/// For each op, its measured time over its predicted one, at the largest size that fits in `room`.
Table<OpId, double> cost_corrections(const Graph& graph, Index samples, Bytes room,
                                     const Notice& notice) {
  while (samples > 0 && timing_bytes(graph, samples) + graph.most(&Demand::library, samples) > room)
    samples /= 2;
  if (samples == 0) {
    notice("the budget has no room to time the ops, so their costs come from their shapes");
    return Table<OpId, double>(graph.nodes().size(), 1);
  }
  Table<OpId, double> ratios = time_ops(graph, samples);
  const Problem problem = lower(graph, samples, false);
  for (const OpId op : ratios.ids()) ratios[op] /= problem.ops[op].cost;
  return ratios;
}

bool keeps_gradients(const FitRequest& request, Index micro_batch) {
  return request.keeps_gradients || micro_batch < request.batch ||
         (request.mixes_lengths && request.is_pinned && request.batch > 1);
}

Bytes prefetch_bytes(const FitRequest& request, Index micro_batch) {
  return data::Loader::buffer_bytes(request.main->format,
                                    checked_multiply(request.terms.prefetch, micro_batch));
}

Bytes forward_step_bytes(const FitRequest& request) {
  Bytes steps = 0;
  for (const auto& [program, most_samples] : request.forward)
    steps += bytes_per_step * static_cast<Index>(program->graph.nodes().size());
  return steps;
}

/// The most that `need` comes to for any of the programs, each at its largest micro-batch.
template <class Need>
Bytes most_of(const FitRequest& request, Index micro_batch, Need need) {
  Bytes most = need(request.main->graph, micro_batch);
  for (const auto& [program, most_samples] : request.forward)
    most = std::max(most, need(program->graph, std::max(micro_batch, most_samples)));
  return most;
}

Bytes thread_scratch_bytes(const FitRequest& request, Index micro_batch) {
  return most_of(request, micro_batch, std::mem_fn(&Graph::thread_scratch_bytes));
}

/// What the programs take beside the addresses and the steps of the main plan.
Bytes overhead_of(const FitRequest& request, Index micro_batch) {
  const Bytes libraries = most_of(request, micro_batch, [](const Graph& graph, Index samples) {
    return graph.most(&Demand::library, samples);
  });
  return checked_add(libraries + thread_scratch_bytes(request, micro_batch) +
                         forward_step_bytes(request) + request.terms.other_bytes +
                         request.link_bytes,
                     prefetch_bytes(request, micro_batch));
}

std::optional<TierTerms> tier_terms(const config::Memory& memory, const FitRequest& request) {
  if (!memory.offload_dir) return std::nullopt;
  constexpr Bytes thread_and_queue = 256 * kib;
  // The siblings' transfers take no more than their steps do.
  TierTerms terms{.alignment = disk_alignment,
                  .overhead = thread_and_queue + forward_step_bytes(request),
                  .search_bytes_per_op = 8 * kib,
                  .carries = request.keeps_gradients,
                  // Ranks meet in the middle of a micro-batch, and only training has a whole batch.
                  .may_be_layer_major = !request.main->gradients.empty() && !request.main->reducer,
                  .free_bytes = check_tier_folder(*memory.offload_dir, 0)};
  if (memory.offload_speed)
    terms.link.bytes_per_second = static_cast<double>(*memory.offload_speed);
  return terms;
}

VerifiedPlan verified(const Graph& graph, Index micro_batch, bool keeps_gradients,
                      const Plan& plan) {
  return VerifiedPlan::verify(aligned_for(plan, lower(graph, micro_batch, keeps_gradients)), plan);
}

/// A plan for a sibling of the main program, which offloads the same weights as that one's.
Plan offloaded_forward_plan(const Graph& graph, Index samples, const Graph& main,
                            const Plan& main_plan, const PlanRequest& search) {
  const Problem problem = aligned_to(lower(graph, samples, false), disk_alignment);
  OffloadRequest request = offload_request(search, search.batch, main_plan.arena_bytes);
  request.bytes_per_transfer = 0;
  request.may_be_layer_major = false;
  request.pinned.emplace(problem.tensors.size());
  const std::vector<TensorId> own = graph.persistent_tensors();
  for (auto id = own.begin(); const TensorId twin : main.persistent_tensors())
    (*request.pinned)[*id++] = main_plan.offloading.slot_of(twin).has_value();
  return place_offloaded(problem, baseline(problem), request).plan;
}

/// The largest micro-batch, halving from the most that is of use, that needs no larger an arena;
/// else 1.
PlannedProgram plan_forward(const FitRequest::Forward& forward, const FitRequest& request,
                            const PlanRequest& search, const Choice& choice, Bytes arena) {
  const Graph& graph = forward.program->graph;
  const auto plan_for = [&](Index samples) {
    if (choice.offload)
      return offloaded_forward_plan(graph, samples, request.main->graph, choice.plan, search);
    const Problem problem = lower(graph, samples, false);
    return place(problem, baseline(problem), search.sharing, {},
                 request.keeps_gradients ? choice.plan.floor : 0);
  };
  for (Index samples = std::max(choice.micro_batch, forward.micro_batch);; samples /= 2) {
    const Plan plan = plan_for(samples);
    if (plan.arena_bytes <= arena || samples == 1 || op_that_mixes_samples(graph))
      return {samples, verified(graph, samples, false, plan)};
  }
}

/// The verifier sees one program at a time. This checks that two agree on the tensors they share,
/// so that neither's plan can write over the other's.
void require_same_homes(const Graph& first, const Plan& first_plan, const Graph& second,
                        const Plan& second_plan) {
  const auto homes = [](const Graph& graph, const Plan& plan) {
    std::vector<std::array<std::optional<Bytes>, 2>> places;
    for (const TensorId id : graph.persistent_tensors())
      places.push_back({plan.homes[id], plan.offloading.slot_of(id)});
    return places;
  };
  // The second may have more, such as a cache, which lasts only while it runs.
  const auto shared = homes(first, first_plan);
  if (std::ranges::mismatch(shared, homes(second, second_plan)).in1 != shared.end())
    throw InvalidPlan("two programs over one arena disagree on where the weights are");
}

}  // namespace

PlanRequest plan_request(const config::Run& run, const FitRequest& request, Bytes room) {
  const Graph& graph = request.main->graph;
  const Table<OpId, double> corrections =
      request.checkpointing.measure_costs
          ? cost_corrections(graph, request.micro_batch.value_or(request.batch), room,
                             request.notice)
          : Table<OpId, double>(graph.nodes().size(), 1);
  const auto workload = [&request, &graph, corrections](Index samples) {
    Workload result{lower(graph, samples, keeps_gradients(request, samples)),
                    overhead_of(request, samples)};
    for (const OpId op : corrections.ids()) result.problem.ops[op].cost *= corrections[op];
    return result;
  };
  const config::Memory& memory = run.memory;
  return {.workload = workload,
          .batch = request.batch,
          .micro_batch = request.micro_batch,
          .micro_batch_unit = micro_batch_unit(graph),
          .prefers_split = request.mixes_lengths,
          .bytes_per_step = bytes_per_step,
          .strategy = request.checkpointing.strategy,
          .options = request.checkpointing.options,
          .sharing = {memory.reuse, memory.in_place, memory.early_release, memory.late_allocation},
          .reorder = memory.reorder,
          .seed = run.seed,
          .effort = refining_effort,
          .tier = tier_terms(memory, request)};
}

void describe_weights(const Program& program, PlanReport& report) {
  const Graph& graph = program.graph;
  for (const ParameterGradient& trained : program.gradients)
    report.trained_weights += graph.type(trained.parameter).bytes_for(1);
  report.frozen_weights = -report.trained_weights;
  for (const TensorId id : graph.persistent_tensors()) {
    const Graph::Tensor& tensor = graph.tensors()[id];
    if (tensor.kind == TensorKind::Parameter) report.frozen_weights += tensor.type.bytes_for(1);
    if (nn::is_adapter(tensor.name)) report.adapter_weights += tensor.type.bytes_for(1);
  }
}

Fit verified_fit(const FitRequest& request, const PlanRequest& search, const Choice& choice,
                 Bytes outside) {
  const Index samples = choice.micro_batch;
  Fit fit{.report = explain(search, choice, outside)};
  const bool keeps = keeps_gradients(request, samples);
  fit.programs.push_back(
      {samples, verified(request.main->graph, samples, keeps, choice.plan), keeps});
  PlanReport& report = fit.report;
  report.prefetch = prefetch_bytes(request, samples);
  report.trains = !request.main->gradients.empty();
  describe_weights(*request.main, report);
  report.may_offload = search.tier.has_value();
  report.split_is_pinned = request.micro_batch && !op_that_mixes_samples(request.main->graph);
  report.threads = request.main->graph.cpu().threads;
  report.arithmetic = request.main->graph.cpu().arithmetic;
  if (const auto& reducer = request.main->reducer) {
    report.ranks = reducer->ranks().rank_info().ranks;
    report.sharded = reducer->shards();
    report.sent_per_update = reducer->sent_per_update();
  }
  for (const FitRequest::Forward& forward : request.forward) {
    fit.programs.push_back(plan_forward(forward, request, search, choice, report.arena));
    const Plan& plan = fit.programs.back().plan.plan();
    require_same_homes(request.main->graph, choice.plan, forward.program->graph, plan);
    report.predicted_peak += std::max<Bytes>(plan.arena_bytes - report.arena, 0);
    report.arena = std::max(report.arena, plan.arena_bytes);
    report.disk.bytes = std::max(report.disk.bytes, plan.offloading.disk_bytes());
  }
  const Bytes thread_scratch = thread_scratch_bytes(request, samples);
  report.arena += thread_scratch;
  report.statistics.peak += thread_scratch;
  report.statistics.at_peak[static_cast<std::size_t>(TensorKind::Scratch)] += thread_scratch;
  return fit;
}

void add_packed_weights(const FitRequest& request, Fit& fit) {
  if (!request.may_pack || !request.terms.fills_budget) return;
  PlanReport& report = fit.report;
  const bool splits = report.micro_batch < report.batch || request.mixes_lengths;
  const Bytes room = std::min(report.budget - report.predicted_peak,
                              fair_share(available_bytes()) / request.ranks_on_host - report.arena);
  auto [ops, bytes] = PackedWeights::choose(request.main->graph, splits, room);
  fit.programs[0].packed_ops = std::move(ops);
  report.packed_weights = bytes;
  report.predicted_peak += bytes;
}

void show_layout(const FitRequest& request, const PlanRequest& search, const Fit& fit) {
  if (!request.terms.laid_out) return;
  const Plan& plan = fit.programs[0].plan.plan();
  const Index samples = fit.programs[0].micro_batch;
  request.terms.laid_out({aligned_for(plan, search.workload(samples).problem), plan,
                          fit.report.arena, thread_scratch_bytes(request, samples)});
  release_free_memory();
}

}  // namespace snug
