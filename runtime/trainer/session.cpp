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
#include <utility>
#include <vector>

module snug.trainer;

import snug.config;
import snug.dataset;
import snug.planner;
import snug.ranks;
import snug.report;
import :holdout;
import :resumption;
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

Session::Session(const config::Run& run, Ranks& all, const std::optional<TrainOptions>& options,
                 std::optional<Snapshot> resumed, const Listener& listener)
    : ranks(all),
      catalog(run.plugins),
      batches(schedule_of(run, catalog)),
      cpu(cpu_among(run, ranks, listener)) {
  require_logits(run.loss, final_activation(run.model));
  if (!ranks.alone()) require_alike(ranks, common_settings(run));
  config::Settings settings = all_settings(run, cpu, ranks.rank_info().ranks);
  if (resumed) require_same_model(*resumed, settings);

  open(run, options, resumed, settings, listener);
  if (options) record_base(settings, run, resumed, *weights);
  adapt_programs();
  snapshot_metadata = with_settings(weights_metadata, settings);

  std::optional<Index> earlier_micro_batch;
  // What is still held when planning starts comes out of the budget.
  if (resumed) earlier_micro_batch = resume(run, *std::exchange(resumed, {}), settings, listener);
  Listener once = listener;  // a second plan would repeat the notices of the first
  once.notice = [&, said = std::set<std::string>()](const std::string& message) mutable {
    if (said.insert(message).second) listener.notice(message);
  };
  plan_sharding(run, ranks, [&](bool shards) {
    if (training[0].reducer && training[0].reducer->shards() != shards) {
      build(run, shards);
      if (!evaluation.empty())
        evaluation = evaluation_programs(run, validation_shapes_, training[0].graph.sibling());
      adapt_programs();
    }
    plan(run, earlier_micro_batch, once);
    return fit->report.disk.read_per_update + fit->report.disk.written_per_update;
  });
  const Index batch = std::min(batches.largest_batch(), training_data->size());
  const Index last = TrainingSchedule(run, training_data->size()).last_step(start, batch);
  fit->report.disk.updates = std::max<Index>(last - start.step, 0);
  ranks.gather();  // none takes its arena while another still reckons what is free
}

void Session::open(const config::Run& run, const std::optional<TrainOptions>& options,
                   const std::optional<Snapshot>& resumed, config::Settings& settings,
                   const Listener& listener) {
  Sources sources(run, listener);
  training_shapes_ = sources.training_shapes();
  build(run, run.memory.shard.value_or(false));
  weights.emplace(training[0], resumed ? resumed->file : run.model.weights, run.seed,
                  resumed ? Contents::WeightsAndOptimizer : Contents::Weights);
  require_same_adapters(run.model, weights->provenance());
  if (resumed) require_same_base(run, *resumed, *weights, training[0]);
  sources.follow(weights->take_provenance());
  const Scrutiny scrutiny = resumed ? Scrutiny::Own : Scrutiny::Starting;
  const Holdout holdout = open_data(run, sources, options ? scrutiny : Scrutiny::None);
  settings["data.standardize"] =
      std::format("{}", sources.preparation() && !sources.preparation()->scaling.empty());
  settings["the number of samples"] = std::to_string(training_data->size());
  if (resumed && !options->new_data) require_same_samples(*resumed, holdout, settings);
  if (run.data.validates() && !validation_data)
    listener.notice("going on without validation: " + why_none_is_unseen(holdout));
}

void Session::build(const config::Run& run, bool shards) {
  fit.reset();
  training.clear();
  for (const Shape& input : training_shapes_)
    training.push_back(with_update(gradient_program(run, network_of(run.model, input), cpu),
                                   run.optimizer, ranks, shards));
}

void Session::adapt_programs() {
  for (Programs* programs : {&training, &evaluation}) {
    weights->keep_bf16(*programs);
    for (const Program& program : *programs) *program.target_factors = target_factors_;
  }
}

Holdout Session::open_data(const config::Run& run, Sources& sources, Scrutiny scrutiny) {
  const Datasets datasets = sources.training(training[0].format, scrutiny);
  training_data = datasets.training;
  validation_data = datasets.held_out;
  rows = sources.training_rows();
  if (validation_data || run.data.validation) {
    validation_shapes_ = sources.validation_shapes();
    evaluation = evaluation_programs(run, validation_shapes_, training[0].graph.sibling());
    if (!validation_data) validation_data = sources.validation(evaluation[0].format);
  }
  if (scrutiny != Scrutiny::None) require_same_data(run, datasets.holdout.lineage);
  if (sources.preparation()) target_factors_ = sources.preparation()->target_scaling.factor;
  weights_metadata =
      metadata_for({.preparation = sources.preparation(), .lineage = datasets.holdout.lineage});
  return datasets.holdout;
}

void Session::require_same_data(const config::Run& run, const data::Lineage& lineage) const {
  config::Settings facts{{"the number of samples", std::to_string(training_data->size())},
                         {"the training data's checksum", std::to_string(lineage.data.checksum)}};
  // Even alone, so that a bad sample is found now and not after the training.
  if (run.data.validation)
    facts["the validation data's checksum"] = std::to_string(
        data::scan(*validation_data, evaluation[0].format, content_of(*run.data.validation))
            .fingerprint.checksum);
  if (!ranks.alone()) require_alike(ranks, facts);
}

std::optional<Index> Session::resume(const config::Run& run, Snapshot resumed,
                                     config::Settings settings, const Listener& listener) {
  listener.notice(std::format("resuming after update {}, from {}", resumed.progress.step,
                              resumed.file.string()));
  for (config::Settings* each : {&settings, &resumed.settings}) each->try_emplace(ranks_key, "1");
  for (const std::string& change : changes_since(resumed, settings))
    listener.notice("warning: " + change + ", so the result will differ from a straight run's");
  if (resumed.settings["accumulation.schedule"] == run.accumulation.schedule)
    batches.restore(resumed.schedule_state);
  start = resumed.progress;
  if (resumed.settings[ranks_key] != settings[ranks_key]) return std::nullopt;
  return resumed.micro_batch;
}

void Session::plan(const config::Run& run, std::optional<Index> earlier_micro_batch,
                   const Listener& listener) {
  const Graph& graph = training[0].graph;
  FitRequest request = training_request(run, training, batches, training_data->size(), listener);
  if (!evaluation.empty()) request.forward_programs = {evaluation};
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
  return Session(run, ranks, std::nullopt, std::nullopt, listener).fit->report;
}

}  // namespace snug
