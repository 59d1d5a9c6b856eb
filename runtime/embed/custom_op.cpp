module;
#include <algorithm>
#include <any>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <snug/layer_call.hpp>
#include <span>
#include <string>
#include <vector>

module snug.embed;

import snug.autodiff;
import snug.executor;
import snug.models;
import snug.snapshots;
import :layer_probe;

namespace snug {
namespace {

/// Of one sample.
struct Flops {
  double forward = 0;
  double backward = 0;
};

Bytes temporary_bytes(const CustomLayer& layer, Bytes largest_written, Index samples) {
  const Bytes bytes = layer.temporary_bytes ? layer.temporary_bytes(samples) : largest_written;
  if (bytes < 0) throw InputError("custom layer \"" + layer.type + "\" declares negative bytes");
  // glibc may still hold an earlier one that was freed, if it was no larger than this.
  constexpr Bytes kept_by_malloc = 32 * mib;
  return checked_add(bytes, std::min(bytes, kept_by_malloc));
}

/// Where there is no room to time the layer, it counts as a dense one.
Flops measure(const CustomLayer& layer, std::span<const Shape> inputs, const Cpu& cpu, Bytes room) {
  Index floats = layer.output.value_or(inputs[0]).elements();
  for (const Shape& shape : inputs) floats = checked_add(floats, shape.elements());
  Index weights = 0;
  for (const CustomLayer::Weight& weight : layer.weights)
    weights = checked_add(weights, weight.shape.elements());
  // Enough samples to hide the cost of a call.
  const Index samples = std::clamp<Index>(16384 / floats, layer.mixes_samples ? 2 : 1, 32);
  const Bytes bytes = checked_multiply(checked_add(weights, samples * floats), sizeof(float));
  if (bytes > (room - temporary_bytes(layer, bytes, samples)) / 2) {
    const double dense = 2 * static_cast<double>(weights + floats);
    return {dense, 2 * dense};
  }

  LayerProbe probe(layer, inputs, samples, {.least = 0.25F});
  const auto flops_of = [&](void (LayerProbe::*pass)()) {
    double fastest = std::numeric_limits<double>::max();
    for (int run = 0; run < 3; ++run) {
      const double start = seconds_now();
      (probe.*pass)();
      fastest = std::min(fastest, seconds_now() - start);
    }
    return flops_taking(fastest / static_cast<double>(samples), cpu);
  };
  return {flops_of(&LayerProbe::forward), layer.backward ? flops_of(&LayerProbe::backward) : 0};
}

/// A layer's forward pass, or its backward pass. Both list their inputs as the weights, the layer's
/// inputs if they read them, and the rest.
struct CustomOp {
  std::shared_ptr<const CustomLayer> layer;
  std::size_t inputs;
  nn::Mode mode;
  RandomKey key;
  Flops flops;
  bool backward = false;
  mutable std::vector<LayerCall::Array> views;  ///< kept, so that a step allocates nothing

  OpTraits traits() const {
    if (backward) return {layer->type + "_gradient"};
    return {.name = layer->type, .mixes_samples = layer->mixes_samples};
  }

  Demand demand(const Operands& of) const {
    Bytes largest = 0;
    for (const TensorView& output : of.outputs) largest = std::max(largest, output.bytes());
    return {.flops = (backward ? flops.backward : flops.forward) * static_cast<double>(of.samples),
            .library = temporary_bytes(*layer, largest, of.samples)};
  }

  void run(const Call& call) const {
    views.clear();
    for (const std::span<const TensorView> operands : {call.inputs, call.outputs})
      for (const TensorView& view : operands)
        views.push_back({view.floats(), view.shape.extents().data(), view.shape.rank()});
    // What the host leaves unwritten must not depend on the plan.
    for (const TensorView& view : call.outputs)
      kernels::clear(call.cpu, view.floats(), view.elements());
    const std::size_t weights = layer->weights.size();
    const bool reads_inputs = !backward || layer->backward_reads_inputs;
    LayerCall pass{.inputs = std::span(views).subspan(weights, reads_inputs ? inputs : 0),
                   .weights = std::span(views).first(weights),
                   .training = mode == nn::Mode::Train,
                   .seed = call.context.key_for(key).bits() + call.context.first_sample};
    if (!backward) {
      pass.output = views.back();
      layer->forward(pass);
      return;
    }
    if (layer->backward_reads_output) pass.output = views[call.inputs.size() - 2];
    pass.output_gradient = views[call.inputs.size() - 1];
    pass.weight_gradients = std::span(views).subspan(call.inputs.size(), weights);
    pass.input_gradients = std::span(views).last(inputs);
    layer->backward(pass);
    if (call.context.update > 0 && !std::ranges::all_of(call.outputs, all_finite))
      throw Error("custom layer \"" + layer->type + "\" gave a gradient that is not finite");
  }

  void gradient(Backward& back) const {
    if (!layer->backward) back.refuse();
    std::vector<TensorId> reads = back.node().inputs;
    std::vector<std::size_t> all(reads.size());
    std::iota(all.begin(), all.end(), 0);
    if (!layer->backward_reads_inputs) reads.resize(layer->weights.size());
    if (layer->backward_reads_output) reads.push_back(back.output(0));
    reads.push_back(back.upstream());
    back.emit(all, CustomOp{layer, inputs, mode, key, flops, true}, reads);
  }
};

}  // namespace

nn::Value build_custom(Graph& graph, nn::Mode mode, const std::shared_ptr<const CustomLayer>& layer,
                       std::span<const nn::Value> inputs, const std::string& owner, Bytes room) {
  std::vector<TensorId> operands;
  const std::string prefix = owner + ".";
  for (const auto& [name, shape, mean, deviation] : layer->weights)
    operands.push_back(graph.parameter(prefix + name, shape, {Init::Law::Normal, deviation, mean}));
  std::vector<Shape> shapes;
  for (const nn::Value input : inputs) {
    operands.push_back(nn::channels_first(graph, input));
    shapes.push_back(nn::shape_of(graph, input));
  }

  Flops flops{layer->flops.value_or(0), 2 * layer->flops.value_or(0)};
  if (!layer->flops && mode == nn::Mode::Train) flops = measure(*layer, shapes, graph.cpu(), room);
  const CustomOp op{layer, inputs.size(), mode, RandomKey(0).fork(graph.site().scope), flops};
  return {graph.compute(op, operands, layer->output.value_or(shapes[0]))};
}

}  // namespace snug
