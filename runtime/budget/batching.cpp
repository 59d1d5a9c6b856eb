// How a run's batches may be split, before a budget has a say.
module;
#include <algorithm>
#include <format>
#include <functional>
#include <string>

module snug.budget;

import snug.graph;

namespace snug {
namespace {

Index micro_batch_for_mixer(const Graph& graph, OpId mixer, const FitRequest& request, Index batch,
                            bool is_split, int ranks, Index probe, const Notice& notice) {
  const Graph::Node& node = graph.nodes()[mixer];
  const Index samples = request.micro_batch.value_or(request.batch);
  const bool is_norm = node.op.traits().batch_statistics;
  const char* const kind = is_norm ? "batch norm" : "a layer that mixes samples";
  if (is_norm && samples == 1 && graph.type(node.inputs[0]).shape.without_back().elements() == 1)
    throw InputError('"' + node.name +
                     "\" needs more than one value per channel, but a micro-batch has one sample");
  if (samples < batch && !is_split)
    throw InputError(std::format(
        R"(each of the {} ranks would give {} ("{}") only its own samples, which changes what is )"
        "learned; to accept that, set accumulation.micro_batch to {} or less, with train.batch at "
        "{}",
        ranks, kind, node.name, samples, batch));
  if (probe % ranks != 0)
    throw InputError(std::format(
        R"(with {} ("{}"), the schedule's probe of {} samples must be a multiple of the {} ranks)",
        kind, node.name, probe, ranks));
  if (probe / ranks % samples != 0)
    throw InputError(std::format(
        R"(the schedule's probe of {} samples would split the batch, which changes what {} )"
        R"(("{}") learns; to accept that, set accumulation.micro_batch to a divisor of {})",
        probe, kind, node.name, probe / ranks));
  if (samples < batch)
    notice(std::format(R"(warning: {} ("{}") will see micro-batches of {}, not )"
                       "batches of {}, which changes what is learned",
                       kind, node.name, samples, batch));
  return samples;
}

}  // namespace

BatchSchedule schedule_of(const config::Run& run, const Catalog& catalog) {
  return {catalog.find(PluginKind::Accumulation, run.accumulation.schedule),
          run.accumulation.options, run.train.batch, run.accumulation.micro_batch};
}

FitRequest training_request(const config::Run& run, const Program& program,
                            const BatchSchedule& batches, Index samples, const Notice& notice) {
  const auto& reducer = program.reducer;
  const int ranks = reducer ? reducer->ranks().rank_info().ranks : 1;
  const Index batch = std::min(batches.largest_batch(), samples);
  FitRequest request{.main = &program,
                     .batch = divide_up(batch, ranks),
                     .micro_batch = run.accumulation.micro_batch,
                     .keeps_gradients = batches.probe_samples() > 0,
                     .is_pinned = run.accumulation.micro_batch.has_value(),
                     .checkpointing = run.checkpointing};
  const bool is_split = request.micro_batch && *request.micro_batch <= request.batch;
  if (request.micro_batch > request.batch) request.micro_batch = request.batch;
  const Graph& graph = program.graph;
  if (const auto mixer = op_that_mixes_samples(graph))
    request.micro_batch = micro_batch_for_mixer(graph, *mixer, request, batch, is_split, ranks,
                                                batches.probe_samples(), notice);
  if (reducer) {
    constexpr Bytes relay_thread = 128 * kib;
    request.ranks_on_host = reducer->ranks().on_host();
    request.link_bytes = reducer->ranks().growth() + relay_thread;
  }
  return request;
}

}  // namespace snug
