module;
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.jobs;

import snug.dataset;
import snug.datasets;
import snug.snapshots;
import snug.trainer;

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
  const auto snapshots = snapshot_files(folder_of(weights));
  return snapshots.empty() ? config::Settings() : read_snapshot(snapshots.begin()->second).settings;
} catch (const DamagedSnapshot&) {
  return {};
}

}  // namespace

void validate_on(config::Run& run, const std::filesystem::path& path) {
  using Format = config::Source::Format;
  config::Source source = run.data.validation.value_or(run.data.source);
  source.paths = {path};
  if (run.model.has_task(config::ModelTask::Language)) {
    source.format = text_format_of(path, source.encoding, own_files(run));
  } else if (run.model.takes_tokens()) {
    std::vector<std::string> columns = source.columns.texts;
    for (const auto& target : source.columns.targets)
      columns.push_back(std::get<std::string>(target));
    source.format = require_rows(path, columns, source.encoding, own_files(run));
    source.truncate = true;  // as `predict` does
    source.sequence = std::max(source.sequence.value_or(0), run.model.transformer()->longest_text);
  } else if (run.model.transformer()) {
    source.format = Format::Images;
  } else if (source.format != Format::Csv && source.format != Format::Images) {
    throw InputError(
        "this model's data are arrays, so name both of their files in data.validation");
  }
  run.data.validation = source;
  run.data.held_out = 0;
}

EvalReport evaluate_run(config::Run run, const std::optional<std::filesystem::path>& weights,
                        const Listener& listener) {
  if (!run.data.validates())
    throw InputError(
        "there is nothing to evaluate on: name a file of data, or set data.validation");
  const auto trained =
      weights ? weights
              : unmerged_if_quantized(run, trained_weights(run, listener.notice), listener.notice);
  const auto file = trained ? trained : untrained_weights(run, listener.notice);
  if (file && (trained || run.file.empty())) keep_trained_chat(run.data, *file);
  settle_schema(run, trained, listener.notice);
  if (!trained) require_head(run.model);
  std::optional<Sources> sources(std::in_place, run, listener.notice);
  Ranks alone;
  TrainerCore trainer(
      run, alone,
      {Task::Evaluate, sources->validation_shape(), file, Contents::Weights, listener.notice});
  Provenance provenance = trainer.starting_weights().take_provenance();
  // The first release told what it held out only in the snapshots beside its weights.
  if (trained && !provenance.lineage && provenance.settings.empty())
    provenance.settings = settings_beside(*trained);
  require_as_trained(run, file, provenance);
  const std::optional<Index> step = trained || run.file.empty() ? provenance.step : 0;
  sources->follow(std::move(provenance));
  const data::DatasetPtr dataset =
      validation_data(run, *sources, trainer.program(Task::Evaluate).format, trained.has_value());
  trainer.set_origin({.preparation = sources->preparation()});
  sources.reset();  // with its tokenizer

  trainer.samples = dataset->size();
  trainer.plan();
  trainer.start();
  const Evaluation result = *evaluate(trainer, *dataset, {});
  if (!std::isfinite(result.loss))
    throw Error("the validation loss is not finite: the model's outputs overflow");
  return {result, step, trainer.report().budget, peak_resident_bytes()};
}

}  // namespace snug
