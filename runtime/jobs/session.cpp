module;
#include <array>
#include <cstddef>
#include <format>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

module snug.jobs;

import snug.budget;
import snug.datasets;
import snug.optimizer;
import snug.plugins;
import snug.programs;
import snug.snapshots;
import snug.trainer;
import snug.weights;
import :session;

namespace snug {
namespace {

constexpr const char* base_key = "the starting weights";
/// A snapshot of one process does not have it.
constexpr const char* ranks_key = "the number of ranks";
/// Nor has one of float32 this.
constexpr const char* precision_key = "the precision";

void add_machine(config::Settings& settings, const Cpu& cpu, int ranks) {
  constexpr std::array isa_names{"baseline", "AVX2", "AVX-512"};
  settings["the instruction set"] = isa_names.at(static_cast<std::size_t>(cpu.isa));
  if (cpu.is_bf16()) settings[precision_key] = precision_text(cpu.arithmetic);
  if (ranks > 1) settings[ranks_key] = std::to_string(ranks);
}

/// A snapshot may do without them, so they may be gone, or replaced by the run's own result.
std::optional<StartingWeights> open_start(const config::Run& run, const Program& program) {
  if (!run.model.weights) return std::nullopt;
  if (run.output.dir && resolved(*run.model.weights) == resolved(weights_in(*run.output.dir)))
    return std::nullopt;
  bool may_be_gone = true;
  try {
    may_be_gone = base_record_in(data::open_weights(*run.model.weights).metadata).has_value();
    return StartingWeights(program, run, run.model.weights);
  } catch (const InputError&) {
    if (may_be_gone) return std::nullopt;
    throw;
  }
}

bool starts_from_adapter(const config::Model& model) {
  return model.transformer() != nullptr && model.transformer()->adapter.start;
}

/// Adds which weights the run started from. `weights` are the snapshot's, if it resumes.
void record_base(config::Settings& settings, const config::Run& run,
                 const std::optional<Snapshot>& resumed, const StartingWeights& weights) {
  if (!resumed)
    settings[base_key] = run.model.weights ? weights.checksum() : "random";
  else if (resumed->settings.contains(base_key))
    settings[base_key] = resumed->settings.at(base_key);
}

/// A run goes on only from its own base and data, which are known by their content.
void require_same_base(const config::Run& run, const Snapshot& resumed,
                       const StartingWeights& saved, const Program& program) {
  const std::optional<StartingWeights> base = open_start(run, program);
  if (!base) return;
  const auto recorded = resumed.settings.find(base_key);
  if (recorded != resumed.settings.end()
          ? recorded->second == base->checksum()
          : saved.frozen_checksum(program) == base->frozen_checksum(program))
    return;
  throw InputError(std::format(
      "cannot resume from {} on another base: the weights in {} are not those that its run started "
      "from; change model.path{} back, or choose another output.dir",
      resumed.file.string(), run.model.weights->string(),
      starts_from_adapter(run.model) ? ", model.weights or model.lora.path" : " or model.weights"));
}

void require_same_samples(const Snapshot& resumed, const Holdout& holdout,
                          const config::Settings& now) {
  if (holdout.kinship.value_or(data::Kinship::Same) == data::Kinship::Same) return;
  std::string causes;
  for (const std::string& change : changes_since(resumed, now))
    if (change.starts_with("data.") || change.starts_with("the number of samples"))
      causes += (causes.empty() ? " (" : "; ") + change;
  throw InputError(std::format(
      "cannot resume from {} on other data: the samples are not those that its run trained on{}; "
      "pass --new-data to go on with these",
      resumed.file.string(), causes.empty() ? "" : causes + ")"));
}

}  // namespace

Session::Session(const config::Run& run, Ranks& ranks, const std::optional<TrainOptions>& options,
                 std::optional<Snapshot> resumed, const Listener& listener)
    : settings(config::settings_of(run)) {
  require_logits(run.loss, final_activation(run.model));
  if (resumed) require_same_model(*resumed, settings);
  open(run, ranks, options, resumed, listener.notice);
  if (listener.opened) listener.opened(data->report());
  // What is still held when planning starts comes out of the budget.
  const std::optional<Index> earlier_micro_batch =
      resumed ? resume(*std::exchange(resumed, {}), listener.notice) : std::nullopt;

  BudgetTerms& terms = trainer->terms;
  terms.laid_out = listener.laid_out;
  if (const Graph& graph = trainer->graph(); run.output.dir) {
    terms.other_bytes = saving_bytes(graph, with_settings(trainer->origin(), settings));
    if (run.train.keeps_best) terms.other_bytes *= 2;  // it also reads a snapshot back
    // Reading a table's columns and labels back leaves about this much in the heap.
    if (trainer->progress().step == 0)
      terms.later_resident = saving_bytes(graph, trainer->origin()) - saving_bytes(graph, {});
  }
  trainer->refusal_is_final = !options || !options->may_retry;
  trainer->plan(earlier_micro_batch);
}

void Session::open(const config::Run& run, Ranks& ranks, const std::optional<TrainOptions>& options,
                   const std::optional<Snapshot>& resumed, const Notice& notice) {
  Sources sources(run, notice);
  const Shape input = sources.training_shape();
  if (options && run.output.dir && ranks.leads() && run.model.transformer())
    base_files = sources.base_files();
  trainer.emplace(
      run, ranks,
      TrainerSetup{.input = input,
                   .weights = resumed ? resumed->file : run.model.weights,
                   .contents = resumed ? Contents::WeightsAndOptimizer : Contents::Weights,
                   .notice = notice});
  StartingWeights& weights = trainer->starting_weights();
  if (resumed) require_same_base(run, *resumed, weights, trainer->program(Task::Train));
  const Scrutiny scrutiny = resumed ? Scrutiny::Own : Scrutiny::Starting;
  data.emplace(*trainer, std::move(sources), weights.take_provenance(),
               options ? scrutiny : Scrutiny::None);
  data->attach();

  add_machine(settings, trainer->graph().cpu(), ranks.rank_info().ranks);
  settings["data.standardize"] = std::format("{}", data->is_standardized());
  settings["the number of samples"] = std::to_string(data->size());
  if (resumed && !options->new_data) require_same_samples(*resumed, data->holdout(), settings);
  if (options) record_base(settings, run, resumed, weights);
  validations.samples = data->validation_identity();
  if (resumed && resumed->validations.samples == validations.samples)
    validations = resumed->validations;
}

std::optional<Index> Session::resume(Snapshot resumed, const Notice& notice) {
  notice(std::format("resuming after update {}, from {}", resumed.progress.step,
                     resumed.file.string()));
  config::Settings now = settings;
  for (config::Settings* each : {&now, &resumed.settings})
    each->insert({{ranks_key, "1"}, {precision_key, precision_text(Arithmetic::Float32)}});
  for (const std::string& change : changes_since(resumed, now))
    notice("warning: " + change + ", so the result will differ from a straight run's");
  BatchSchedule batches = trainer->batches();
  if (resumed.settings["accumulation.schedule"] == trainer->run().accumulation.schedule)
    batches.restore(resumed.schedule_state);
  trainer->resume(resumed.progress, batches);
  if (resumed.settings[ranks_key] != now[ranks_key]) return std::nullopt;
  return resumed.micro_batch;
}

PlanReport plan_run(config::Run run, Ranks& ranks, const Listener& listener) {
  adopt_optimizer_defaults(run);
  settle_schema(run, std::nullopt, listener.notice);
  const Session session(run, ranks, std::nullopt, std::nullopt, listener);
  return session.trainer->with_smaller_runs(session.trainer->report());
}

}  // namespace snug
