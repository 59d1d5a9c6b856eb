// The programs, and the update.
module;
#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.trainer;

import snug.distributed;
import snug.models;
import snug.passes;

namespace snug {
namespace {

constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

}  // namespace

TrainerCore::TrainerCore(const config::Run& run, Ranks& ranks, TrainerSetup setup)
    : run_(run),
      ranks_(ranks),
      setup_(std::move(setup)),
      catalog_(setup_.task == Task::Train ? Catalog(run.plugins) : Catalog()),
      cpu_(cpu_among(run, ranks, setup_.notice)) {
  if (setup_.task == Task::Train) {
    batches_ = schedule_of(run, catalog_);
    schedule_state_ = batches_->save();
  }
  if (!ranks.alone()) require_alike(ranks, common_settings(run));
  add(setup_.task, setup_.input);
  starting_.emplace(program(setup_.task), run, setup_.weights, setup_.contents);
  require_same_adapters(run.model, starting_->provenance());
  if (setup_.keeps_narrow) model_.narrow = starting_->frozen_bf16();
  if (run.memory.offload_dir)
    for (const auto& [name, array] : starting_->frozen_arrays(program(setup_.task)))
      model_.files.set(name, array);
  for (const auto& [name, array] : starting_->quantized_arrays(program(setup_.task)))
    model_.originals.set(name, array);
  settle_weights(model_.programs[index(setup_.task)]->graph);
  if (setup_.task == Task::Train && program(Task::Train).is_contrastive()) add_first_pass();
}

void TrainerCore::add_first_pass() {
  if (!ranks_.alone())
    throw InputError(
        "an embedding model trains in one process, since its loss compares the whole batch");
  if (batches_->probe_samples() > 0)
    throw InputError(
        "schedule \"" + run_.accumulation.schedule +
        "\" measures a part of each batch, but an embedding model's loss has no parts");
  if (batches_->largest_batch() == 1 && setup_.input[0] == 2)
    throw InputError("train.batch is 1, but a pair learns only from the others in its batch");
  add(Task::Embed, setup_.input);
}

void TrainerCore::settle_weights(Graph& graph) const {
  passes::narrow_weights(graph, model_.narrow, DType::BF16);
  model_.files.attach_to(graph);
  model_.originals.attach_originals_to(graph, run_.seed);
}

Program TrainerCore::program_for(Task task, const Shape& input) const {
  const auto run_model = [&] {
    return task == Task::Generate ? network_of(run_.model, {1}, input[0])
                                  : network_of(run_.model, input);
  };
  const Network network = setup_.network ? *setup_.network : run_model();
  if (task == Task::Train) {
    Program program =
        setup_.deliver_outputs
            ? handover_program(run_, network, cpu_, setup_.deliver_outputs, setup_.receive_gradient)
            : gradient_program(run_, network, cpu_, model_.keeps_logits);
    if (!setup_.has_optimizer) return program;
    return with_update(std::move(program), run_.optimizer, catalog_, ranks_, shards_);
  }
  // Generation is bound by reading the weights, so bf16 would gain nothing.
  const Cpu cpu{cpu_.threads, cpu_.isa,
                task == Task::Generate ? Arithmetic::Float32Unpacked : cpu_.arithmetic};
  Graph start = task == setup_.task ? Graph(cpu) : graph().sibling(cpu);
  for (const TensorId id : start.persistent_tensors())  // a model is built wide, and then narrowed
    if (Graph::Tensor& tensor = start.tensor(id); tensor.kind == TensorKind::Parameter)
      tensor.type.dtype = DType::F32;
  if (network.texts_per_row > 0)
    return embedding_program(run_, network, std::move(start),
                             task == Task::Embed ? nn::Mode::Train : nn::Mode::Evaluate);
  if (task == Task::Evaluate) return evaluation_program(run_, network, std::move(start));
  Program program = prediction_program(run_, network, std::move(start));
  if (task == setup_.task && task == Task::Predict &&
      !run_.model.has_task(nn::ModelTask::Embed))  // the weights' table is checked against it
    program.format.target =
        target_for(run_.loss, network, program.graph.type(program.scores).shape);
  return program;
}

void TrainerCore::build(Task task) {
  model_.programs[index(task)] = nullptr;  // so that the new one can take its memory
  auto made = std::make_shared<Program>(program_for(task, input(task)));
  settle_weights(made->graph);
  model_.programs[index(task)] = std::move(made);
  apply_target_factors();
}

void TrainerCore::rebuild() {
  build(setup_.task);
  for (const Task task : further_tasks()) build(task);
}

std::vector<Task> TrainerCore::further_tasks() const {
  std::vector tasks{Task::Evaluate, Task::Predict, Task::Generate, Task::Embed};
  std::erase_if(tasks, [&](Task task) { return task == setup_.task || !has(task); });
  return tasks;
}

void TrainerCore::apply_target_factors() const {
  for (const std::shared_ptr<Program>& each : model_.programs)
    if (each) *each->target_factors = target_factors_;
}

Index TrainerCore::scheduled_batch() {
  if (!scheduled_) scheduled_ = batches_->next_batch(progress_.step + 1);
  return *scheduled_;
}

Batch TrainerCore::batch_at(data::Position position, Index wanted) const {
  const RankInfo self = ranks_.rank_info();
  const Index first = position.number(*samples);
  const Index count = std::min(wanted, *samples - position.sample);
  const Index probe = batches_->probe_samples();
  return {count, run_.accumulation.mean, probe,
          Portion{self.dealt(first, count),
                  self.dealt(first, probe),
                  {static_cast<int>(self.next_dealt(first) - first), self.ranks}}};
}

Batch TrainerCore::batch_of(Index own) const {
  const RankInfo self = ranks_.rank_info();
  const Portion portion{own, std::min(self.dealt(0, batches_->probe_samples()), own), self};
  const auto [all, probed, unused] =
      ranks_.sum({static_cast<double>(own), static_cast<double>(portion.probe)});
  return {static_cast<Index>(all), run_.accumulation.mean, static_cast<Index>(probed), portion};
}

Totals TrainerCore::train(const Feed& feed, const Batch& batch, const StepContext& context) {
  if (!has(Task::Embed)) return engine(Task::Train).run(feed, batch, context);
  return train_contrastive(engine(Task::Embed), engine(Task::Train), feed, batch, context);
}

Totals TrainerCore::evaluate(const Feed& feed, Index count) {
  Engine& scoring = engine(Task::Evaluate);
  if (!scoring.program().is_contrastive()) return scoring.run(feed, {count}, {.seed = run_.seed});
  return evaluate_contrastive(scoring, feed, count, run_.train.batch);
}

UpdateReport TrainerCore::step(const Feed& feed, std::optional<Index> own) {
  if (ranks_differ_) throw InputError("the ranks have different weights; load the same on all");
  const double start = seconds_now();
  const data::Position position = progress_.position;
  const Index scheduled = scheduled_batch();
  const Batch batch = own ? batch_of(*own) : batch_at(position, scheduled);
  const double learning_rate = schedule().learning_rate(progress_, scheduled);
  const Totals totals =
      train(feed, batch,
            {.update = progress_.applied + 1, .seed = run_.seed, .learning_rate = learning_rate});
  if (totals.counted > 0) ++progress_.applied;
  if (!own)
    progress_.position = data::Position::of(position.number(*samples) + batch.samples, *samples);
  count(batch, totals);
  return {.step = progress_.step,
          .total_steps = schedule().last_step(progress_, scheduled),
          .epoch = position.epoch,
          .samples = batch.samples,
          .counted = totals.counted,
          .positions = {totals.positions, totals.padding},
          .loss = totals.mean_loss(),
          .gradient_norm = totals.gradient_norm,
          .learning_rate = learning_rate,
          .seconds = seconds_now() - start};
}

void TrainerCore::count(const Batch& batch, const Totals& totals) {
  latest_scheduled_ = scheduled_batch();
  scheduled_.reset();
  batches_->observe({.update = ++progress_.step,
                     .samples = batch.samples,
                     .counted = totals.counted,
                     .loss = totals.mean_loss().value_or(unknown),
                     .gradient_norm = totals.gradient_norm.value_or(unknown),
                     .probe_samples = totals.probe_gradient_norm ? batch.probe : 0,
                     .probe_counted = totals.probe_counted,
                     .probe_gradient_norm = totals.probe_gradient_norm.value_or(unknown)});
  schedule_state_ = batches_->save();
}

void TrainerCore::count_backward_pass(Index own) {
  count({own}, {.loss = unknown, .counted = own});
}

void TrainerCore::apply_optimizer() {
  const double rate = schedule().learning_rate({progress_.applied}, latest_scheduled_);
  engine(Task::Train).executor().update({.update = ++progress_.applied, .learning_rate = rate});
}

}  // namespace snug
