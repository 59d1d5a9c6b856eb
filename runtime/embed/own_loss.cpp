module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <functional>
#include <string>
#include <utility>

module snug.embed;

import snug.executor;
import snug.programs;
import :gather;
import :own_loss;

namespace snug {
namespace {

void copy(const TensorView& from, const TensorView& to) {
  std::copy_n(from.data, from.bytes(), to.data);
}

/// Calls `run(context)` for each micro-batch of the batch that `whole` describes.
template <class Run>
void for_micro_batches(const Executor& executor, const StepContext& whole, const Tick& tick,
                       Run run) {
  for (StepContext part = whole; part.first_sample < whole.samples;
       part.first_sample += part.samples) {
    tick(part.first_sample);
    part.samples = std::min(executor.micro_batch(), whole.samples - part.first_sample);
    part.accumulates = part.first_sample > 0;
    run(part);
  }
  tick(whole.samples);
}

}  // namespace

void Exchange::deliver(const Call& call) const {
  const TensorView& values = call.inputs[0];
  if (outputs)
    std::copy_n(values.floats(), values.elements(),
                outputs + call.context.first_sample * values.row(0).elements());
}

void Exchange::receive(const Call& call) const {
  if (output_gradient) gather(*output_gradient, call.context.first_sample, call.outputs[0]);
}

OwnLoss::Buffer::Buffer(const TensorType& type, Index batch)
    : memory(type.bytes_for(batch)),
      view{memory.bytes().data(), type.shape_for(batch), type.dtype} {}

TensorView OwnLoss::Buffer::part(const StepContext& context) const {
  const TensorView first = view.row(context.first_sample);
  return {first.data, first.shape.with_front(context.samples), view.dtype};
}

Bytes OwnLoss::bytes_for(const Program& program, Index batch) {
  Bytes bytes = TensorType{program.format.target.shape}.bytes_for(batch);
  for (const TensorId input : program.inputs)
    bytes = checked_add(bytes, checked_multiply(2, program.graph.type(input).bytes_for(batch)));
  return bytes;
}

OwnLoss::OwnLoss(const Program& program, Index batch, Exchange& exchange)
    : program_(program), exchange_(exchange), outputs_({program.format.target.shape}, batch) {
  for (const OpId id : program.graph.nodes().ids())
    if (program.graph.nodes()[id].phase == Phase::Backward) {
      first_backward_op_ = id;
      break;
    }
  for (const TensorId input : program.inputs)
    inputs_.emplace_back(program.graph.type(input), batch);
  for (const ParameterGradient& found : program.input_gradients)
    input_gradients_.emplace_back(program.graph.type(found.gradient), batch);
}

DenseArray<float> OwnLoss::forward(Executor& executor, const Inputs& inputs,
                                   const StepContext& context, const Tick& tick) {
  batch_.reset();
  for (std::size_t i = 0; i < inputs_.size(); ++i)
    gather(inputs.arrays[i], 0, inputs_[i].part(context));

  exchange_ = {.outputs = outputs_.view.floats()};
  for_micro_batches(executor, context, tick, [&](const StepContext& part) {
    fill(executor, part);
    executor.run_until(part, first_backward_op_);
  });
  exchange_ = {};
  batch_ = context;
  waits_ = context.samples <= executor.micro_batch();
  outputs_.view.shape[0] = context.samples;
  return dense(outputs_.view, outputs_.view.shape);
}

void OwnLoss::backward(Executor& executor, const Samples& output_gradient, const Tick& tick) {
  if (!batch_) throw InputError("backward needs a forward pass with the present weights");
  check_targets(output_gradient, program_.format.target, {batch_->samples}, "the output gradient");
  StepContext whole = *batch_;
  whole.updates = false;
  whole.replays = true;

  has_gradients_ = unapplied_ = false;
  for_micro_batches(executor, whole, tick, [&](const StepContext& part) {
    if (!std::exchange(waits_, false)) {
      fill(executor, part);
      executor.run_until(part, first_backward_op_);
    }
    exchange_ = {.output_gradient = &output_gradient};
    executor.resume(part);
    keep_input_gradients(executor, part);
  });
  exchange_ = {};
  for (Buffer& buffer : input_gradients_) buffer.view.shape[0] = whole.samples;
  has_gradients_ = unapplied_ = true;
}

DenseArray<float> OwnLoss::input_gradient(std::size_t input) const {
  if (input >= input_gradients_.size())
    throw InputError(input < inputs_.size() ? "token ids have no gradient"
                                            : std::format("the model has no input {}", input));
  if (!has_gradients_) throw InputError("there is no gradient until backward has run");
  const TensorView& view = input_gradients_[input].view;
  return dense(view, view.shape);
}

void OwnLoss::fill(const Executor& executor, const StepContext& context) const {
  for (std::size_t i = 0; i < inputs_.size(); ++i)
    copy(inputs_[i].part(context), executor.view(program_.inputs[i], context.samples));
}

void OwnLoss::keep_input_gradients(const Executor& executor, const StepContext& context) const {
  for (std::size_t i = 0; i < input_gradients_.size(); ++i)
    copy(executor.view(program_.input_gradients[i].gradient, context.samples),
         input_gradients_[i].part(context));
}

}  // namespace snug
