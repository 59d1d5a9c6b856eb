module;
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

module snug.trainer;

import snug.config;
import snug.data;
import snug.executor;
import snug.planner;
import snug.ranks;
import snug.report;
import :output;
import :session;
import :sources;

namespace snug {

Programs evaluation_programs(const config::Run& run, const Graph& start) {
  Programs programs;
  for (const Shape& input : input_shapes(run, run.data.validation.value_or(run.data.source)))
    programs.push_back(evaluation_program(run, network_of(run.model, input), start));
  return programs;
}

Fit fit_forward(const config::Run& run, const Programs& programs, Index samples,
                const Listener& listener) {
  const Index batch = std::min(run.accumulation.micro_batch.value_or(run.train.batch), samples);
  return fit_budget(run, Catalog(), {.main = programs, .batch = batch, .checkpointing = {"none"}},
                    listener);
}

Evaluation evaluate(const config::Run& run, Engine& engine, const data::Dataset& dataset,
                    Ranks& ranks) {
  data::Loader loader(dataset, {}, {.seat = ranks.seat()});
  Totals totals = engine.run(feed_from(loader), {ranks.seat().dealt(0, dataset.size())});
  totals.add_up(ranks);
  return evaluation_of(run, totals, dataset.size());
}

EvalReport evaluate_run(const config::Run& run, const std::optional<std::filesystem::path>& weights,
                        const Listener& listener) {
  if (!run.data.validates())
    throw InputError("there is nothing to evaluate on: the config has no data.validation");
  Programs programs = evaluation_programs(run, Graph(cpu_for(run)));
  const StartingWeights start(programs[0], weights ? weights : latest_weights(run, listener),
                              run.seed);
  const data::DatasetPtr dataset = Sources(run, start.preparation()).validation(programs[0].format);

  start.keep_bf16(programs);
  const Fit fit = fit_forward(run, programs, dataset->size(), listener);
  const Storage storage(run, fit.report);
  Engine engine(programs, fit.main, storage.space());
  start.load(programs[0].graph, engine.executor());

  Ranks alone;
  const Evaluation result = evaluate(run, engine, *dataset, alone);
  if (!std::isfinite(result.loss))
    throw Error("the validation loss is not finite: the model's outputs overflow");
  return {result, fit.report.budget, peak_resident_bytes()};
}

}  // namespace snug
