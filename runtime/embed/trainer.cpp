// A trainer's life, its plan and its weights.
module;
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <format>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.embed;

import snug.accumulate;
import snug.config;
import snug.executor;
import snug.mpi;
import snug.os;
import snug.plugins;
import snug.report;
import snug.trainer;
import snug.weights;
import :blueprint;
import :own_loss;
import :residence;
import :state;
import :units;

namespace snug {
namespace {

/// Those that whoever opens a snapshot must go on with.
config::Settings lasting_settings(const config::Run& run) {
  config::Settings settings = config::settings_of(run);
  std::erase_if(settings, [](const auto& setting) {
    return setting.first != "optimizer.lr" && setting.first != "model.lora.alpha";
  });
  return settings;
}

}  // namespace

std::unique_ptr<Trainer::State> Trainer::State::make(const Model* model,
                                                     const TrainerOptions& options) {
  const auto all = std::make_shared<Ranks>(ranks_of(options.communicator));
  return among(*all, [&] { return std::make_unique<State>(model, options, all); });
}

Trainer::State::State(const Model* model, const TrainerOptions& options, std::shared_ptr<Ranks> all)
    : ranks(std::move(all)),
      blueprint(model, options, *ranks),
      residence(blueprint, blueprint.first_budget()),
      pace(blueprint.run, INT32_MAX),
      ceiling(blueprint.run.memory.budget) {
  if (options.own_loss) own_loss.emplace(program(), blueprint.request.batch, blueprint.exchange);
  start_from(blueprint.run.model.weights, Contents::Weights);
  require_same_start();
}

void Trainer::State::require_same_start() {
  if (ranks->alone()) return;
  has_diverged = true;
  require_alike(*ranks,
                {{"the weights' checksum", checksum_of(program().graph, executor())},
                 {"the bytes of gradients", std::to_string(residence.plan().sent_per_update)},
                 {"the number of updates", std::to_string(progress.step)}});
  has_diverged = false;
}

void Trainer::State::start_from(const std::optional<std::filesystem::path>& file,
                                Contents contents) {
  StartingWeights start(program(), file, blueprint.run.seed, contents);
  start.check(program().graph);  // a bad file changes nothing
  require_same_adapters(blueprint.run.model, start.provenance());
  Units loaded(start.take_provenance(), blueprint.run.data.standardize.value_or(true));
  if (own_loss && !loaded.empty())
    throw InputError(file->string() +
                     " learned from standardised columns, which own_loss cannot undo; standardise "
                     "them yourself, and set data.standardize to false");
  ranks->gather();  // and neither does one that is bad on another rank
  start.load(program().graph, executor());
  units = std::move(loaded);
  for (const Programs* programs : {&blueprint.training, &blueprint.evaluation})
    for (const Program& each : *programs) *each.target_factors = units.target_factors();
}

void Trainer::State::restore(const std::filesystem::path& file, Contents contents) {
  const bool whole = contents == Contents::WeightsAndOptimizer;
  const Snapshot snapshot = whole ? read_snapshot(file) : Snapshot{};
  BatchSchedule batches = schedule_of(blueprint.run, blueprint.catalog);
  if (whole) batches.restore(snapshot.schedule_state);
  start_from(file, contents);

  if (config::Optimizer& optimizer = blueprint.run.optimizer; whole && optimizer.lr_is_default)
    optimizer.lr = starting_rate(snapshot);
  blueprint.batches = batches;
  scheduled.reset();
  progress = {snapshot.progress.step, snapshot.progress.applied};
  statistics.steps = progress.step;
  if (own_loss) own_loss->forget_passes();
  require_same_start();
}

void Trainer::State::replan(Bytes budget) {
  if (own_loss) own_loss->leave_arena();
  blueprint.exchange = {};
  residence.replan(budget);
  ++statistics.plans;
  const PlanReport& plan = residence.plan();
  blueprint.listener.notice(std::format("planned for {}: strategy {}, micro-batches of {}",
                                        format_bytes(budget), plan.strategy, plan.micro_batch));
}

void Trainer::State::follow_limit() {
  if (!blueprint.options.follow) return;
  const PlanReport& plan = residence.plan();
  const Bytes room =
      fair_share(blueprint.options.follow() / ranks->on_host()) + fair_share(plan.predicted_peak);
  const Bytes budget = std::max(std::min(room, ceiling.value_or(room)), known_minimum);
  // Planning takes time, so it grows only in large steps, and only if that can help.
  const bool grows = plan.slowdown > 0 && budget > plan.budget &&
                     (budget == ceiling || budget - plan.budget >= plan.budget / 4);
  if (budget >= plan.predicted_peak && !grows) return;
  try {
    replan(budget);
  } catch (const BudgetError& refusal) {
    blueprint.listener.notice(
        std::format("warning: only {} is free, but the smallest plan needs {}",
                    format_bytes(budget), format_bytes(refusal.minimum)));
    known_minimum = refusal.minimum;
    replan(known_minimum);
  }
}

const Weight& Trainer::State::find(std::string_view name) const {
  const std::vector<Weight>& all = residence.weights();
  const auto found = std::ranges::find(all, name, &Weight::name);
  if (found != all.end()) return *found;
  std::vector<std::string> names(all.size());
  std::ranges::transform(all, names.begin(), &Weight::name);
  throw InputError(std::format(R"(no weight is named "{}"; {})", name, suggest(name, names)));
}

Trainer::Trainer(const Model& model, const TrainerOptions& options)
    : state_(State::make(&model, options)) {}
Trainer::Trainer(const TrainerOptions& options) : state_(State::make(nullptr, options)) {}
Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

const PlanReport& Trainer::plan() const { return state_->residence.plan(); }
const TrainerStatistics& Trainer::statistics() const { return state_->statistics; }
const std::vector<Weight>& Trainer::weights() const { return state_->residence.weights(); }
DenseArray<float> Trainer::weight(std::string_view name) const { return state_->find(name).values; }

DenseArray<float> Trainer::gradient(std::string_view name) const {
  const Weight& found = state_->find(name);
  if (found.gradient) return *found.gradient;
  if (plan().sharded) throw InputError("with sharding, a rank has only its part of the gradients");
  throw InputError(state_->blueprint.request.keeps_gradients
                       ? '"' + found.name + "\" is not trained, so it has no gradient"
                       : "gradients last only if the trainer is made with keep_gradients");
}

void Trainer::set_budget(Bytes budget) {
  const Turn turn(state_->busy);
  if (budget < 0) throw InputError(std::format("a budget cannot be {} bytes", budget));
  state_->replan(std::min(budget, Bytes{1} << 62));
  state_->ceiling = budget;
}

void Trainer::save(const std::filesystem::path& file) const {
  const Turn turn(state_->busy);
  State& self = *state_;
  Ranks& ranks = *self.ranks;
  const Graph& graph = self.program().graph;
  among(ranks, [&] {
    save_together(ranks, graph, self.executor(), [&] {
      write_snapshot({.file = file,
                      .progress = self.progress,
                      .micro_batch = plan().micro_batch,
                      .schedule_state = self.blueprint.batches.save()},
                     with_settings(self.units.metadata(), lasting_settings(self.blueprint.run)),
                     graph, self.executor(), &ranks);
    });
    ranks.gather();  // so that the file is there for any of them
  });
}

void Trainer::save_weights(const std::filesystem::path& file) const {
  const Turn turn(state_->busy);
  data::write_safetensors(
      file, tensors_to_save(state_->program().graph, state_->executor(), Contents::Weights),
      state_->units.metadata());
}

void Trainer::load(const std::filesystem::path& file) {
  const Turn turn(state_->busy);
  among(*state_->ranks, [&] {
    state_->restore(file, is_snapshot(file) ? Contents::WeightsAndOptimizer : Contents::Weights);
  });
}

void Trainer::load_weights(const std::filesystem::path& file) {
  const Turn turn(state_->busy);
  among(*state_->ranks, [&] { state_->restore(file, Contents::Weights); });
}

}  // namespace snug
