module;
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.trainer;

import snug.config;
import snug.executor;
import snug.loader;
import snug.planner;
import snug.ranks;
import snug.report;
import :holdout;
import :output_folder;
import :session;
import :sources;

namespace snug {
namespace {

data::DatasetPtr validation_data(const config::Run& run, Sources& sources,
                                 const data::SampleFormat& format, bool is_trained) {
  if (run.data.validation) return sources.validation(format);
  const Datasets datasets =
      sources.training(format, is_trained ? Scrutiny::Own : Scrutiny::Starting);
  if (!datasets.held_out) throw InputError(why_none_is_unseen(datasets.holdout));
  return datasets.held_out;
}

config::Settings settings_beside(const std::filesystem::path& weights) try {
  const auto snapshots =
      snapshot_files(std::filesystem::is_directory(weights) ? weights : weights.parent_path());
  return snapshots.empty() ? config::Settings() : read_snapshot(snapshots.begin()->second).settings;
} catch (const DamagedSnapshot&) {
  return {};
}

}  // namespace

Programs evaluation_programs(const config::Run& run, std::span<const Shape> inputs,
                             const Graph& start) {
  Programs programs;
  for (const Shape& input : inputs)
    programs.push_back(evaluation_program(run, network_of(run.model, input), start));
  return programs;
}

Fit fit_forward(const config::Run& run, const Programs& programs, Index samples,
                const Listener& listener) {
  const Index batch = std::min(run.accumulation.micro_batch.value_or(run.train.batch), samples);
  return fit_budget(run, Catalog(), {.main = programs, .batch = batch, .checkpointing = {"none"}},
                    listener);
}

Feed interruptible_feed(data::Loader& loader, const std::function<bool()>& should_stop) {
  Feed feed = feed_from(loader);
  feed.fill = [fill = feed.fill, should_stop](const Program& program, const Executor& executor,
                                              const StepContext& context) {
    if (should_stop()) throw Interrupted();
    fill(program, executor, context);
  };
  return feed;
}

std::optional<Evaluation> evaluate(const config::Run& run, Engine& engine,
                                   const data::Dataset& dataset, Ranks& ranks,
                                   const std::function<bool()>& should_stop) {
  data::Loader loader(dataset, {}, {.rank_info = ranks.rank_info()});
  std::optional<Totals> totals;
  try {
    totals = engine.run(interruptible_feed(loader, should_stop),
                        {ranks.rank_info().dealt(0, dataset.size())});
  } catch (const Interrupted&) {
    totals.reset();
  }
  if (ranks.any(!totals)) return std::nullopt;
  totals->add_up(ranks);
  return evaluation_of(run, *totals, dataset.size());
}

EvalReport evaluate_run(const config::Run& run, const std::optional<std::filesystem::path>& weights,
                        const Listener& listener) {
  if (!run.data.validates())
    throw InputError("there is nothing to evaluate on: the config has no data.validation");
  const auto trained = weights ? weights : trained_weights(run, listener);
  if (!trained)
    listener.notice(
        "found no trained weights in an output folder; using the model's starting weights" +
        (run.model.weights ? " from " + run.model.weights->string() : ", which are random"));
  Sources sources(run, listener);
  Programs programs = evaluation_programs(run, sources.validation_shapes(), Graph(cpu_for(run)));
  StartingWeights start(programs[0], trained ? trained : run.model.weights, run.seed);
  Provenance provenance = start.take_provenance();
  // The first release told what it held out only in the snapshots beside its weights.
  if (trained && !provenance.lineage && provenance.settings.empty())
    provenance.settings = settings_beside(*trained);
  require_as_trained(run, trained ? trained : run.model.weights, provenance);
  const std::optional<Index> step = trained ? provenance.step : 0;
  sources.follow(std::move(provenance));
  const data::DatasetPtr dataset =
      validation_data(run, sources, programs[0].format, trained.has_value());

  start.keep_bf16(programs);
  if (sources.preparation())
    *programs[0].target_factors = sources.preparation()->target_scaling.factor;
  const Fit fit = fit_forward(run, programs, dataset->size(), listener);
  const Storage storage(run, fit.report);
  Engine engine(programs, fit.main, storage.space());
  start.load(programs[0].graph, engine.executor());

  Ranks alone;
  const Evaluation result = *evaluate(run, engine, *dataset, alone, [] { return false; });
  if (!std::isfinite(result.loss))
    throw Error("the validation loss is not finite: the model's outputs overflow");
  return {result, step, fit.report.budget, peak_resident_bytes()};
}

}  // namespace snug
