// What a trainer computes.
module;
#include <algorithm>
#include <atomic>
#include <cstddef>
#include <format>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.embed;

import snug.accumulate;
import snug.config;
import snug.executor;
import snug.ranks;
import snug.plugins;
import snug.report;
import snug.trainer;
import :blueprint;
import :gather;
import :own_loss;
import :residence;
import :state;
import :units;

namespace snug {
namespace {

/// Adds the time that it lives to `seconds`.
class Stopwatch {
 public:
  explicit Stopwatch(double& seconds) : seconds_(seconds) {}
  Stopwatch(const Stopwatch&) = delete;
  ~Stopwatch() { seconds_ += seconds_now() - start_; }

 private:
  double& seconds_;
  double start_ = seconds_now();
};

void require_batch(const Blueprint& blueprint, Index samples) {
  if (samples > blueprint.request.batch)
    throw InputError(std::format("there are {} samples, but the trainer's batch is at most {}{}",
                                 samples, blueprint.request.batch,
                                 blueprint.ranks.alone() ? "" : " on each rank"));
}

void refuse_own_loss(const Blueprint& blueprint) {
  if (blueprint.options.own_loss)
    throw InputError("a trainer with own_loss has no loss; use forward and backward, or predict");
}

/// Reports progress, and throws Cancelled if the host says so while there is work to do.
OwnLoss::Tick ticker(const TrainerOptions& options) {
  return [&options](Index done, Index samples) {
    if (done > 0 && options.progress) options.progress(done, samples);
    if (done < samples && options.cancelled && options.cancelled()) throw Cancelled();
  };
}

Totals run_batch(Engine& engine, const Units& units, const Inputs& inputs, const Samples& targets,
                 const Batch& batch, const StepContext& context, const OwnLoss::Tick& tick) {
  const auto fill = [&](const Program& program, const Executor& executor, const StepContext& part) {
    tick(part.first_sample, batch.own ? batch.own->samples : batch.samples);
    gather_inputs(inputs, program, executor, part);
    gather(targets, part.first_sample, executor.view(program.target, part.samples));
    units.convert_inputs(executor.view(program.inputs[0], part.samples));
    units.convert_targets(executor.view(program.target, part.samples));
  };
  return engine.run({std::cref(fill)}, batch, context);
}

/// The arena holds sums, and the host reads the gradient of the loss.
void average_gradients(const Residence& residence, Index counted) {
  const auto scale = static_cast<float>(1 / static_cast<double>(counted));
  for (const Weight& weight : residence.weights())
    if (weight.gradient)
      for (float& value : weight.gradient->values) value *= scale;
}

}  // namespace

Index Trainer::State::scheduled_batch() {
  if (!scheduled) scheduled = blueprint.batches.next_batch(progress.step + 1);
  return *scheduled;
}

void Trainer::State::count_step(const Batch& batch, const Totals& totals) {
  statistics.steps = ++progress.step;
  statistics.samples += batch.samples;
  statistics.counters = residence.training().counters();
  scheduled.reset();
  blueprint.batches.observe(observation_of(progress.step, batch, totals));
}

OwnLoss& Trainer::State::require_own_loss() {
  if (!own_loss) throw InputError("that call needs a trainer that is made with own_loss");
  return *own_loss;
}

Index Trainer::next_batch() {
  const Turn turn(state_->busy);
  return state_->scheduled_batch();
}

Batch Trainer::State::batch_of(Index samples) {
  const Index probe = blueprint.batches.probe_samples();
  const Portion own{samples, std::min(ranks->rank_info().dealt(0, probe), samples),
                    ranks->rank_info()};
  const auto [all, probed, unused] =
      ranks->sum({static_cast<double>(own.samples), static_cast<double>(own.probe)});
  return {static_cast<Index>(all), blueprint.run.accumulation.mean, static_cast<Index>(probed),
          own};
}

StepResult Trainer::step(const Inputs& inputs, const Samples& targets) {
  State& self = *state_;
  const Turn turn(self.busy);
  Index samples = 0;
  const StepResult result = among(*self.ranks, [&] {
    refuse_own_loss(self.blueprint);
    if (self.has_diverged)
      throw InputError("the ranks have different weights; load the same on all");
    samples = check_inputs(inputs, self.program());
    return self.step(inputs, targets, samples);
  });
  ticker(self.blueprint.options)(samples, samples);
  return result;
}

StepResult Trainer::State::step(const Inputs& inputs, const Samples& targets, Index samples) {
  check_targets(targets, program().format.target, samples);
  require_batch(blueprint, samples);
  follow_limit();
  const Batch batch = batch_of(samples);

  const Stopwatch stopwatch(statistics.seconds);
  const StepContext context{.update = progress.applied + 1,
                            .seed = blueprint.run.seed,
                            .learning_rate = pace.learning_rate(progress, scheduled_batch())};
  const OwnLoss::Tick tick = ticker(blueprint.options);
  const Totals totals =
      run_batch(residence.training(), units, inputs, targets, batch, context, tick);
  if (totals.counted == 0) {
    residence.clear_gradients();
  } else {
    ++progress.applied;
    if (batch.mean) average_gradients(residence, totals.counted);
  }
  count_step(batch, totals);
  return {.loss = totals.mean_loss().value_or(std::numeric_limits<double>::quiet_NaN()),
          .counted = totals.counted,
          .learning_rate = context.learning_rate,
          .gradient_norm = totals.gradient_norm};
}

Evaluation Trainer::evaluate(const Inputs& inputs, const Samples& targets) {
  State& self = *state_;
  const Turn turn(self.busy);
  refuse_own_loss(self.blueprint);
  const Index samples = check_inputs(inputs, self.program());
  check_targets(targets, self.program().format.target, samples);
  const OwnLoss::Tick tick = ticker(self.blueprint.options);
  const Totals totals = run_batch(self.residence.evaluation(), self.units, inputs, targets,
                                  {samples}, {.seed = self.blueprint.run.seed}, tick);
  tick(samples, samples);
  return evaluation_of(self.blueprint.run, totals, samples);
}

Shape Trainer::output_shape() const {
  const Program& program = state_->blueprint.prediction[0];
  return program.graph.type(program.scores).shape;
}

OwnedArray Trainer::predict(const Inputs& inputs) {
  const Shape shape = output_shape().with_front(check_inputs(inputs, state_->program()));
  OwnedArray outputs{std::vector<float>(shape.elements()),
                     {shape.extents().begin(), shape.extents().end()}};
  predict(inputs, outputs.values);
  return outputs;
}

void Trainer::predict(const Inputs& inputs, std::span<float> outputs) {
  State& self = *state_;
  const Turn turn(self.busy);
  const Program& program = self.blueprint.prediction[0];
  const StepContext whole{.samples = check_inputs(inputs, program),
                          .seed = self.blueprint.run.seed};
  const Index width = output_shape().elements();
  if (std::ssize(outputs) / width < whole.samples)
    throw InputError(
        std::format("the outputs are {} samples of {} floats, but there is room for {}",
                    whole.samples, width, outputs.size()));
  if (self.own_loss) self.own_loss->leave_arena();

  Executor& executor = self.residence.prediction();
  for_micro_batches(executor, whole, ticker(self.blueprint.options), [&](const StepContext& part) {
    gather_inputs(inputs, program, executor, part);
    self.units.convert_inputs(executor.view(program.inputs[0], part.samples));
    executor.run(part);
    std::copy_n(executor.view(program.scores).floats(), part.samples * width,
                &outputs[part.first_sample * width]);
  });
  self.units.restore_outputs(outputs.first(whole.samples * width));
}

DenseArray<float> Trainer::forward(const Inputs& inputs) {
  State& self = *state_;
  const Turn turn(self.busy);
  OwnLoss& own_loss = self.require_own_loss();
  const StepContext context{.samples = check_inputs(inputs, self.program()),
                            .update = self.progress.step + 1,
                            .updates = false,
                            .seed = self.blueprint.run.seed};
  require_batch(self.blueprint, context.samples);
  self.follow_limit();
  const Stopwatch stopwatch(self.statistics.seconds);
  return own_loss.forward(self.executor(), inputs, context, ticker(self.blueprint.options));
}

void Trainer::backward(const Samples& output_gradient) {
  State& self = *state_;
  const Turn turn(self.busy);
  const Stopwatch stopwatch(self.statistics.seconds);
  const Index samples = self.require_own_loss().backward(self.executor(), output_gradient,
                                                         ticker(self.blueprint.options));
  self.backward_batch = self.scheduled_batch();
  self.count_step({samples},
                  {.loss = std::numeric_limits<double>::quiet_NaN(), .counted = samples});
}

DenseArray<float> Trainer::input_gradient(std::size_t input) const {
  return state_->require_own_loss().input_gradient(input);
}

void Trainer::update() {
  State& self = *state_;
  const Turn turn(self.busy);
  OwnLoss& own_loss = self.require_own_loss();
  if (self.blueprint.options.own_optimizer)
    throw InputError("a trainer with own_optimizer has no update; write its weights yourself");
  if (!own_loss.awaits_update()) throw InputError("update needs a backward pass since the last");
  own_loss.forget_passes();
  const Stopwatch stopwatch(self.statistics.seconds);
  const Index applied = self.progress.applied++;
  self.executor().update(
      {.update = applied + 1,
       .learning_rate = self.pace.learning_rate({applied}, self.backward_batch)});
}

}  // namespace snug
