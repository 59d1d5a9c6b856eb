module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

module snug.trainer;

import snug.config;
import snug.data;
import snug.planner;
import snug.ranks;
import snug.report;
import :session;
import :sources;

namespace snug {
namespace {

/// A snapshot of one process does not have it.
constexpr const char* ranks_key = "the number of ranks";

/// The config's, and those that the machine decides.
config::Settings all_settings(const config::Run& run, const Cpu& cpu, int ranks) {
  constexpr std::array isa_names{"baseline", "AVX2", "AVX-512"};
  config::Settings settings = config::settings_of(run);
  settings["threads"] = std::to_string(cpu.threads);
  settings["the instruction set"] = isa_names.at(static_cast<std::size_t>(cpu.isa));
  if (ranks > 1) settings[ranks_key] = std::to_string(ranks);
  return settings;
}

}  // namespace

Session::Session(const config::Run& run, Ranks& all, std::optional<Snapshot> resumed,
                 const Listener& listener)
    : ranks(all),
      catalog(run.plugins),
      batches(schedule_of(run, catalog)),
      cpu(cpu_among(run, ranks, listener)) {
  if (!ranks.alone()) require_alike(ranks, common_settings(run));
  config::Settings settings = all_settings(run, cpu, ranks.seat().ranks);
  if (resumed) require_same_model(*resumed, settings);
  build(run, run.memory.shard.value_or(false));
  weights.emplace(training[0], resumed ? resumed->file : run.model.weights, run.seed,
                  resumed ? Contents::WeightsAndOptimizer : Contents::Weights);
  open_data(run);
  if (!ranks.alone()) require_same_data();
  keep_bf16();
  settings["the number of samples"] = std::to_string(training_data->size());
  snapshot_metadata = with_settings(weights_metadata, settings);

  std::optional<Index> earlier_micro_batch;
  if (resumed) {
    listener.notice(std::format("resuming after update {}, from {}", resumed->progress.step,
                                resumed->file.string()));
    for (config::Settings* each : {&settings, &resumed->settings})
      each->try_emplace(ranks_key, "1");
    for (const std::string& change : changes_since(*resumed, settings))
      listener.notice("warning: " + change + ", so the result will differ from a straight run's");
    if (resumed->settings["accumulation.schedule"] == run.accumulation.schedule)
      batches.restore(resumed->schedule_state);
    start = resumed->progress;
    if (resumed->settings[ranks_key] == settings[ranks_key])
      earlier_micro_batch = resumed->micro_batch;
    resumed.reset();  // what is still held when planning starts comes out of the budget
  }
  Listener once = listener;  // a second plan would repeat the notices of the first
  once.notice = [&, said = std::set<std::string>()](const std::string& message) mutable {
    if (said.insert(message).second) listener.notice(message);
  };
  plan_sharding(run, ranks, [&](bool shards) {
    if (training[0].reducer && training[0].reducer->shards() != shards) {
      build(run, shards);
      if (!evaluation.empty()) evaluation = evaluation_programs(run, training[0].graph.sibling());
      keep_bf16();
    }
    plan(run, earlier_micro_batch, once);
    return fit->report.disk.read_per_update + fit->report.disk.written_per_update;
  });
  const Index batch = std::min(batches.largest_batch(), training_data->size());
  const Index last = Pace(run, training_data->size()).last_step(start, batch);
  fit->report.disk.updates = std::max<Index>(last - start.step, 0);
  ranks.gather();  // none takes its arena while another still reckons what is free
}

void Session::build(const config::Run& run, bool shards) {
  fit.reset();
  training.clear();
  for (const Shape& input : input_shapes(run, run.data.source))
    training.push_back(with_update(gradient_program(run, network_of(run.model, input), cpu),
                                   run.optimizer, ranks, shards));
}

void Session::keep_bf16() {
  for (Programs* programs : {&training, &evaluation}) weights->keep_bf16(*programs);
}

void Session::require_same_data() const {
  config::Settings facts{
      {"the number of samples", std::to_string(training_data->size())},
      {"the training data's checksum", checksum_of(*training_data, training[0].format)}};
  if (validation_data)
    facts["the validation data's checksum"] = checksum_of(*validation_data, evaluation[0].format);
  require_alike(ranks, facts);
}

void Session::open_data(const config::Run& run) {
  Sources sources(run, weights->take_preparation());
  const Datasets datasets = sources.training(training[0].format);
  training_data = datasets.training;
  validation_data = datasets.held_out;
  if (run.data.validates()) {
    evaluation = evaluation_programs(run, training[0].graph.sibling());
    if (!validation_data) validation_data = sources.validation(evaluation[0].format);
  }
  weights_metadata = metadata_for(sources.preparation());
}

void Session::plan(const config::Run& run, std::optional<Index> earlier_micro_batch,
                   const Listener& listener) {
  const Graph& graph = training[0].graph;
  FitRequest request = training_request(run, training, batches, training_data->size(), listener);
  if (!evaluation.empty()) request.beside = {evaluation};
  request.prefetch = run.data.prefetch;
  if (run.output.dir) request.other_bytes += saving_bytes(graph, snapshot_metadata);
  // Reading a table's columns and labels back leaves about this much in the heap.
  if (run.output.dir && start.step == 0)
    request.later_resident = saving_bytes(graph, weights_metadata) - saving_bytes(graph, {});

  if (earlier_micro_batch && !request.micro_batch) {
    FitRequest as_before = request;
    as_before.micro_batch = std::min(*earlier_micro_batch, request.batch);
    try {
      fit = fit_budget(run, catalog, as_before, listener);
    } catch (const BudgetError&) {
      listener.notice(std::format("the snapshot's micro-batch of {} does not fit this budget",
                                  *earlier_micro_batch));
    }
  }
  if (!fit) fit = fit_budget(run, catalog, request, listener);
  if (earlier_micro_batch && fit->main.micro_batch != earlier_micro_batch)
    listener.notice(std::format(
        "warning: the micro-batch was {}, and is now {}, so the result will differ from a straight "
        "run's{}",
        *earlier_micro_batch, fit->main.micro_batch,
        op_that_mixes_samples(graph) ? "" : " by float32 rounding"));
}

PlanReport plan_run(const config::Run& run, Ranks& ranks, const Listener& listener) {
  return Session(run, ranks, std::nullopt, listener).fit->report;
}

}  // namespace snug
