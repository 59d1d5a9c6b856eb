// What a trainer computes, from a host's arrays or from the run's own data.
module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <functional>
#include <limits>
#include <span>
#include <vector>

module snug.embed;

import snug.executor;
import snug.loader;
import snug.programs;
import snug.tables;
import snug.trainer;
import :gather;
import :own_loss;
import :state;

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

void refuse_own_loss(const TrainerOptions& options) {
  if (options.own_loss)
    throw InputError("a trainer with own_loss has no loss; use forward and backward, or predict");
}

/// The arrays must be checked, and outlive it. Without `targets` it only gives inputs.
Feed feed_of(const HostTrainer& host, const Inputs& inputs, const Samples* targets, Extent extent) {
  const auto fill = [&inputs, targets, &units = host.units](
                        const Program& program, const Executor& executor, const StepContext& part) {
    for (std::size_t i = 0; i < inputs.arrays.size(); ++i)
      gather(inputs.arrays[i], part.first_sample, executor.view(program.inputs[i], part));
    const TensorView x = executor.view(program.inputs[0], part);
    for (const data::Scaling* step : {&units.origin, &units.inputs})
      step->apply(std::span(x.floats(), x.elements()));
    if (targets == nullptr) return;
    const TensorView y = executor.view(*program.target, part);
    gather(*targets, part.first_sample, y);
    units.targets.apply(std::span(y.floats(), y.elements()));
  };
  const auto next = [extent](Index left, Index most, bool /*may_split*/) {
    return data::MicroBatch{std::min(left, most), extent.length};
  };
  return {fill, next, host.ticker(extent.samples)};
}

Extent check_batch(const Inputs& inputs, const Samples& targets, const Program& program) {
  if (program.is_contrastive())
    throw InputError("an embedding model learns from the run's own data, and not from arrays");
  const Extent extent = check_inputs(inputs, program, /*may_be_short=*/true);
  check_targets(targets, program.format.target, extent);
  return extent;
}

/// Of all that a prediction gives.
Shape outputs_for(Extent extent, Shape one) {
  if (extent.length && one.rank() > 1) one[0] = *extent.length;
  return one.with_front(extent.samples);
}

}  // namespace

Tick HostTrainer::ticker(Index samples) const {
  return [this, samples](Index done) {
    if (done > 0 && options.progress) options.progress(done, samples);
    if (done < samples && options.cancelled && options.cancelled()) throw Cancelled();
  };
}

void HostTrainer::require_batch(Index samples) const {
  if (samples > core->report().batch)
    throw InputError(std::format("there are {} samples, but the trainer's batch is at most {}{}",
                                 samples, core->report().batch,
                                 ranks->alone() ? "" : " on each rank"));
}

OwnLoss& HostTrainer::require_own_loss() {
  if (!own_loss) throw InputError("that call needs a trainer that is made with own_loss");
  return *own_loss;
}

TrainingData& HostTrainer::require_data() {
  if (!data) throw InputError("that call needs a trainer that is made with read_data");
  return *data;
}

void HostTrainer::require_prediction(bool widens) {
  if (widens || !core->has(Task::Predict))
    replan({.task = Task::Predict, .input = core->input(Task::Train), .widens = widens});
}

void HostTrainer::count_step(Index samples) {
  statistics.steps = core->progress().step;
  statistics.samples += samples;
  statistics.counters = core->engine(Task::Train).counters();
}

StepResult HostTrainer::step(const std::function<Index()>& check,
                             const std::function<UpdateReport()>& update) {
  Index samples = 0;
  const UpdateReport report = on_all_ranks(*ranks, [&] {
    refuse_own_loss(options);
    samples = check();
    require_batch(samples);
    follow_limit();
    const Stopwatch stopwatch(statistics.seconds);
    return update();
  });
  // The arena holds sums, and the host reads the gradient of the loss.
  if (report.counted == 0)
    clear_gradients();
  else if (run.accumulation.mean)
    scale_gradients(static_cast<float>(1 / static_cast<double>(report.counted)));
  count_step(report.samples);
  ticker(samples)(samples);
  return {.loss = report.loss.value_or(std::numeric_limits<double>::quiet_NaN()),
          .counted = report.counted,
          .learning_rate = report.learning_rate,
          .gradient_norm = report.gradient_norm};
}

Evaluation HostTrainer::evaluate(const Feed& feed, Index samples) {
  const Totals totals = core->evaluate(feed, samples);
  ticker(samples)(samples);
  return evaluation_of(run, totals, samples);
}

Index Trainer::next_batch() {
  const ExclusiveCall call(state_->busy);
  return state_->core->scheduled_batch();
}

StepResult Trainer::step(const Inputs& inputs, const Samples& targets) {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  Extent extent;
  return self.step(
      [&] {
        return (extent = check_batch(inputs, targets, self.core->program(Task::Train))).samples;
      },
      [&] { return self.core->step(feed_of(self, inputs, &targets, extent), extent.samples); });
}

Evaluation Trainer::evaluate(const Inputs& inputs, const Samples& targets) {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  const Extent extent = check_batch(inputs, targets, self.evaluation_program());
  return self.evaluate(feed_of(self, inputs, &targets, extent), extent.samples);
}

const Program& HostTrainer::evaluation_program() const {
  refuse_own_loss(options);
  return core->program(Task::Evaluate);
}

StepResult Trainer::step() {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  TrainingData& data = self.require_data();
  TrainerCore& core = *self.core;
  Index samples = 0;
  return self.step(
      [&] {
        return samples =
                   core.batch_at(core.progress().position, core.scheduled_batch()).own->samples;
      },
      [&] { return data.step(self.ticker(samples)); });
}

bool Trainer::finished() const {
  return state_->core->schedule().finished(state_->core->progress());
}

Evaluation Trainer::evaluate() {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  const TrainingData& data = self.require_data();
  if (!data.validates()) throw InputError("there is nothing to evaluate on; see data.validation");
  const Index samples = self.ranks->rank_info().dealt(0, data.validation_size());
  const auto result =
      on_all_ranks(*self.ranks, [&] { return data.validate(self.ticker(samples)); });
  if (!result) throw Cancelled();
  self.ticker(samples)(samples);
  return *result;
}

Shape Trainer::output_shape() const {
  const TrainerCore& core = *state_->core;
  if (core.has(Task::Predict))
    return core.program(Task::Predict).graph.type(core.program(Task::Predict).scores).shape;
  return core.input(Task::Train).with_back(state_->transformer().vocabulary);
}

OwnedArray Trainer::predict(const Inputs& inputs) {
  const Shape shape =
      outputs_for(check_inputs(inputs, state_->core->program(Task::Train), /*may_be_short=*/true),
                  output_shape());
  OwnedArray outputs{std::vector<float>(shape.elements()),
                     {shape.extents().begin(), shape.extents().end()}};
  predict(inputs, outputs.values);
  return outputs;
}

void Trainer::predict(const Inputs& inputs, std::span<float> outputs) {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  const Extent extent =
      check_inputs(inputs, self.core->program(Task::Train), /*may_be_short=*/true);
  const Index width = outputs_for(extent, output_shape()).elements() / extent.samples;
  if (std::ssize(outputs) / width < extent.samples)
    throw InputError(
        std::format("the outputs are {} samples of {} floats, but there is room for {}",
                    extent.samples, width, outputs.size()));
  self.require_prediction(/*widens=*/false);
  if (self.own_loss) self.own_loss->leave_arena();
  self.core->engine(Task::Predict)
      .predict(feed_of(self, inputs, nullptr, extent),
               {.samples = extent.samples, .seed = self.run.seed},
               [&](Index sample, const TensorView& scores) {
                 std::copy_n(scores.floats(), width, &outputs[sample * width]);
               });
  self.units.targets.undo(outputs.first(extent.samples * width));
  self.ticker(extent.samples)(extent.samples);
}

DenseArray<float> Trainer::forward(const Inputs& inputs) {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  OwnLoss& own_loss = self.require_own_loss();
  const StepContext context{
      .samples =
          check_inputs(inputs, self.core->program(Task::Train), /*may_be_short=*/false).samples,
      .update = self.core->progress().step + 1,
      .updates = false,
      .seed = self.run.seed};
  self.require_batch(context.samples);
  self.follow_limit();
  const Stopwatch stopwatch(self.statistics.seconds);
  return own_loss.forward(self.core->engine(Task::Train).executor(), inputs, context,
                          self.ticker(context.samples));
}

void Trainer::backward(const Samples& output_gradient) {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  const Stopwatch stopwatch(self.statistics.seconds);
  OwnLoss& own_loss = self.require_own_loss();
  const Index samples = own_loss.samples();
  own_loss.backward(self.core->engine(Task::Train).executor(), output_gradient,
                    self.ticker(samples));
  self.core->count_backward_pass(samples);
  self.count_step(samples);
}

DenseArray<float> Trainer::input_gradient(std::size_t input) const {
  return state_->require_own_loss().input_gradient(input);
}

void Trainer::update() {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  OwnLoss& own_loss = self.require_own_loss();
  if (self.options.own_optimizer)
    throw InputError("a trainer with own_optimizer has no update; write its weights yourself");
  if (!own_loss.awaits_update()) throw InputError("update needs a backward pass since the last");
  own_loss.forget_passes();
  const Stopwatch stopwatch(self.statistics.seconds);
  self.core->apply_optimizer();
}

}  // namespace snug
