// A trainer's life, its plan and its files.
module;
#include <algorithm>
#include <filesystem>
#include <format>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.embed;

import snug.budget;
import snug.config;
import snug.mpi;
import snug.plugins;
import snug.snapshots;
import snug.tables;
import snug.trainer;
import snug.weights;
import :own_loss;
import :state;

namespace snug {
namespace {

/// With several ranks, none succeeds unless all do.
template <class State>
std::unique_ptr<State> started(const Model* model, const TrainerOptions& options) {
  const auto ranks = std::make_shared<Ranks>(ranks_of(options.communicator));
  return on_all_ranks(*ranks, [&] {
    auto state = std::make_unique<State>(model, options, ranks);
    state->start();
    return state;
  });
}

/// Those that whoever opens a snapshot must go on with.
config::Settings lasting_settings(const config::Run& run) {
  config::Settings settings = config::settings_of(run);
  std::erase_if(settings, [](const auto& setting) {
    return setting.first != "optimizer.lr" && setting.first != "model.lora.alpha" &&
           setting.first != "model.lora.scaling" && setting.first != "model.quantize";
  });
  return settings;
}

void require_same_quantization(const Snapshot& snapshot, const config::Run& run) {
  for (const std::string& change : changes_since(snapshot, lasting_settings(run)))
    if (change.starts_with("model.quantize"))
      throw InputError(std::format(
          "cannot go on from {} with another model: {}; change it back, or use load_weights",
          snapshot.file.string(), change));
}

/// A host may have changed a frozen weight through a view, so their values are compared.
const FrozenBase* base_to_leave_out(const TrainerCore& core, const std::filesystem::path& file) {
  const FrozenBase* base = core.base();
  const bool is_intact =
      base != nullptr && base->outlasts(file) && base->is_held_by(core.graph(), core.executor());
  return is_intact ? base : nullptr;
}

}  // namespace

void HostTrainer::start() {
  core->plan();
  core->start();
  list_weights();
  clear_gradients();
  if (options.own_loss)
    own_loss.emplace(core->program(Task::Train), core->report().batch, exchange);
}

void HostTrainer::replan(const PlanChange& change) {
  if (own_loss) own_loss->leave_arena();
  exchange = {};
  core->replan(change);
  list_weights();
  ++statistics.plans;
  if (const PlanReport& plan = core->report(); options.log)
    options.log(std::format("planned for {}: strategy {}, micro-batches of {}",
                            format_bytes(plan.budget), plan.strategy, plan.micro_batch));
}

void HostTrainer::follow_limit() {
  if (!options.follow) return;
  const PlanReport& plan = core->report();
  const std::optional<Bytes> ceiling = run.memory.budget;
  const Bytes room =
      fair_share(options.follow() / ranks->on_host()) + fair_share(plan.predicted_peak);
  const Bytes budget = std::max(std::min(room, ceiling.value_or(room)), known_minimum);
  // Planning takes time, so it grows only in large steps, and only if that can help.
  const bool grows = plan.slowdown > 0 && budget > plan.budget &&
                     (budget == ceiling || budget - plan.budget >= plan.budget / 4);
  if (budget >= plan.predicted_peak && !grows) return;
  try {
    replan({budget});
  } catch (const BudgetError& refusal) {
    notice(std::format("warning: only {} is free, but the smallest plan needs {}",
                       format_bytes(budget), format_bytes(refusal.minimum)));
    known_minimum = refusal.minimum;
    replan({known_minimum});
  }
}

Units HostTrainer::units_for(const Provenance& origin) const {
  const std::optional<data::Preparation>& table = origin.preparation;
  if (!table || !run.data.standardize.value_or(true)) return {};
  if (options.own_loss && !table->scaling.empty())
    throw InputError(
        "the weights learned from standardised columns, which own_loss cannot undo; standardise "
        "them yourself, and set data.standardize to false");
  return {table->from_origin(), table->scaling, table->target_scaling};
}

void HostTrainer::load(const std::filesystem::path& file, Contents contents) {
  const bool whole = contents == Contents::WeightsAndOptimizer;
  const Snapshot snapshot = whole ? read_snapshot(file) : Snapshot{};
  if (whole) require_same_quantization(snapshot, run);
  BatchSchedule batches = schedule_of(run, core->catalog());
  if (whole) batches.restore(snapshot.schedule_state);
  StartingWeights start = core->open(file, contents);
  const Provenance origin = start.take_provenance();
  const Units loaded = units_for(origin);

  // These weights decide anew how the data is prepared, and what of it they have not seen.
  config::Run next = run;
  if (whole) keep_trained_chat(next.data, file);
  const std::optional<config::PromptLayout> layout =
      run.model.has_task(config::ModelTask::Language) ? learned_layout(file) : std::nullopt;
  std::optional<TrainingData> reopened;
  if (data) {
    if (const auto learned = learned_schema(file);
        learned && learned->labels != run.model.schema.labels)
      throw InputError(file.string() +
                       " learned other classes than this trainer's data has; to "
                       "start from it, give it as model.weights");
    Sources sources(next, notice);
    sources.limit_decoding(later_decoding_bytes);
    reopened.emplace(*core, std::move(sources), origin, whole ? Scrutiny::Own : Scrutiny::Starting);
    if (whole && reopened->holdout().kinship.value_or(data::Kinship::Same) != data::Kinship::Same)
      throw InputError(file.string() +
                       " was trained on other samples; to go on with these, use load_weights");
  }
  if (const auto change = core->change_to_hold(start)) replan(*change);
  core->load(std::move(start), snapshot.progress, batches);
  run.data = next.data;
  row_rules.reset();
  loaded_layout = layout;
  if (trained_layout)
    trained_layout = reopened ? layout_of(reopened->rows()) : layout.value_or(*trained_layout);
  if (reopened) {
    units = units_for(data.emplace(std::move(*reopened)).attach());
    core->resume(snapshot.progress, batches);  // in epochs of the new size
  } else {
    units = loaded;
    core->set_origin(origin, /*restores_units=*/!units.targets.empty());
  }
  if (whole && run.optimizer.lr_is_default) run.optimizer.lr = starting_rate(snapshot);
  statistics.steps = snapshot.progress.step;
  if (own_loss) own_loss->forget_passes();
}

Trainer::Trainer(const Model& model, const TrainerOptions& options)
    : state_(started<State>(&model, options)) {}
Trainer::Trainer(const TrainerOptions& options) : state_(started<State>(nullptr, options)) {}
Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

const PlanReport& Trainer::plan() const { return state_->core->report(); }
const TrainerStatistics& Trainer::statistics() const { return state_->statistics; }
const std::vector<std::string>& Trainer::warnings() const { return state_->warnings; }

void Trainer::set_budget(Bytes budget) {
  const ExclusiveCall call(state_->busy);
  if (budget < 0) throw InputError(std::format("a budget cannot be {} bytes", budget));
  state_->replan({std::min(budget, Bytes{1} << 62)});
  state_->run.memory.budget = budget;
}

void Trainer::save(const std::filesystem::path& file) const {
  const ExclusiveCall call(state_->busy);
  const TrainerCore& core = *state_->core;
  on_all_ranks(core.ranks(), [&] {
    core.on_first_rank([&] {
      core.write_snapshot(file, lasting_settings(core.run()), base_to_leave_out(core, file));
    });
    core.ranks().gather();  // so that the file is there for any of them
  });
}

void Trainer::save_weights(const std::filesystem::path& file) const {
  const ExclusiveCall call(state_->busy);
  const TrainerCore& core = *state_->core;
  data::write_safetensors(file, tensors_to_save(core.graph(), core.executor(), Contents::Weights),
                          core.origin());
}

void Trainer::save_model(const std::filesystem::path& folder) const {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  const FrozenBase* frozen = self.core->base();
  if (holds_starting_model(self.run.model, folder) ||
      (frozen != nullptr && holds_starting_model({.weights = frozen->record.folder}, folder)))
    throw InputError(
        folder.string() +
        " holds the model to start from, whose files would be replaced; choose another folder");
  BaseFiles base;
  if (self.run.model.transformer()) {
    const bool has_text = self.loaded_tokenizer || self.trained_layout;
    base = open_base_files(self.run, has_text ? &self.tokenizer() : nullptr, self.trained_layout);
  }
  self.core->save_model(folder, base);
}

void Trainer::save_adapter(const std::filesystem::path& folder) const {
  const ExclusiveCall call(state_->busy);
  if (const auto* model = state_->run.model.transformer(); !model || !model->lora)
    throw InputError("the model has no adapter, since it has no model.lora");
  write_adapter(folder, state_->run.model, state_->core->graph(), state_->core->executor());
}

void Trainer::load(const std::filesystem::path& file) {
  const ExclusiveCall call(state_->busy);
  on_all_ranks(*state_->ranks, [&] {
    state_->load(file, is_snapshot(file) ? Contents::WeightsAndOptimizer : Contents::Weights);
  });
}

void Trainer::load_weights(const std::filesystem::path& file) {
  const ExclusiveCall call(state_->busy);
  on_all_ranks(*state_->ranks, [&] { state_->load(file, Contents::Weights); });
}

}  // namespace snug
