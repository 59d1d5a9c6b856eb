module;
#include <algorithm>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <snug/layer_call.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.embed;

import snug.autodiff;
import snug.executor;
import snug.models;
import snug.trainer;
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

/// Both ops list their inputs as the weights, the layer's inputs if they read them, and the rest.
class Kernel {
 public:
  Kernel(std::shared_ptr<const CustomLayer> layer, std::size_t inputs, nn::Mode mode, RandomKey key)
      : layer_(std::move(layer)), inputs_(inputs), mode_(mode), key_(key) {}

  void forward(const Call& call) {
    LayerCall pass = begin(call, inputs_);
    pass.output = views_.back();
    layer_->forward(pass);
  }

  void backward(const Call& call) {
    LayerCall pass = begin(call, layer_->backward_reads_inputs ? inputs_ : 0);
    const std::span results = std::span(views_).subspan(call.inputs.size());
    if (layer_->backward_reads_output) pass.output = views_[call.inputs.size() - 2];
    pass.output_gradient = views_[call.inputs.size() - 1];
    pass.weight_gradients = results.first(layer_->weights.size());
    pass.input_gradients = results.last(inputs_);
    layer_->backward(pass);
    if (call.context.update > 0 && !std::ranges::all_of(call.outputs, all_finite))
      throw Error("custom layer \"" + layer_->type + "\" gave a gradient that is not finite");
  }

 private:
  LayerCall begin(const Call& call, std::size_t inputs) {
    views_.clear();
    for (const std::span<const TensorView> operands : {call.inputs, call.outputs})
      for (const TensorView& view : operands)
        views_.push_back({view.floats(), view.shape.extents().data(), view.shape.rank()});
    // What the host leaves unwritten must not depend on the plan.
    for (const TensorView& view : call.outputs)
      kernels::clear(call.cpu, view.floats(), view.elements());
    const std::size_t weights = layer_->weights.size();
    return {.inputs = std::span(views_).subspan(weights, inputs),
            .weights = std::span(views_).first(weights),
            .training = mode_ == nn::Mode::Train,
            .seed = call.context.key_for(key_).bits() + call.context.first_sample};
  }

  std::shared_ptr<const CustomLayer> layer_;
  std::size_t inputs_;
  nn::Mode mode_;
  RandomKey key_;
  std::vector<LayerCall::Array> views_;
};

std::function<Demand(Index)> demand_of(const std::shared_ptr<const CustomLayer>& layer,
                                       double flops, const std::vector<TensorType>& written) {
  return [=](Index samples) {
    Bytes largest = 0;
    for (const TensorType& type : written) largest = std::max(largest, type.bytes_for(samples));
    return Demand{.flops = flops * static_cast<double>(samples),
                  .library = temporary_bytes(*layer, largest, samples)};
  };
}

/// `types` are those of the forward op's inputs.
std::function<void(Backward&)> gradient_rule(const std::shared_ptr<const CustomLayer>& layer,
                                             const Kernel& kernel, double flops,
                                             const std::vector<TensorType>& types) {
  return [=](Backward& back) {
    std::vector<std::size_t> all(types.size());
    std::iota(all.begin(), all.end(), 0);
    Op op{.type = layer->type + "_gradient",
          .demand = demand_of(layer, flops, types),
          .kernel = [own = kernel](const Call& call) mutable { own.backward(call); }};
    for (const std::size_t index : all)
      if (index < layer->weights.size() || layer->backward_reads_inputs)
        op.inputs.push_back(back.input(index));
    if (layer->backward_reads_output) op.inputs.push_back(back.output(0));
    op.inputs.push_back(back.upstream());
    back.emit(all, std::move(op));
  };
}

}  // namespace

nn::Value build_custom(Graph& graph, nn::Mode mode, const std::shared_ptr<const CustomLayer>& layer,
                       std::span<const nn::Value> inputs, const std::string& owner, Bytes room) {
  Op op{.type = layer->type, .mixes_samples = layer->mixes_samples};
  const std::string prefix = owner + ".";
  for (const auto& [name, shape, mean, deviation] : layer->weights)
    op.inputs.push_back(
        graph.parameter(prefix + name, shape, {Init::Law::Normal, deviation, mean}));
  std::vector<Shape> shapes;
  for (const nn::Value input : inputs) {
    op.inputs.push_back(nn::channels_first(graph, input));
    shapes.push_back(nn::shape_of(graph, input));
  }
  std::vector<TensorType> types;
  types.reserve(op.inputs.size());
  for (const TensorId id : op.inputs) types.push_back(graph.type(id));

  Flops flops{layer->flops.value_or(0), 2 * layer->flops.value_or(0)};
  if (!layer->flops && mode == nn::Mode::Train) flops = measure(*layer, shapes, graph.cpu(), room);
  const TensorType output{layer->output.value_or(shapes[0])};
  const Kernel kernel(layer, inputs.size(), mode, RandomKey(0).fork(graph.site().scope));
  op.outputs = {{output}};
  op.demand = demand_of(layer, flops.forward, {output});
  op.kernel = [own = kernel](const Call& call) mutable { own.forward(call); };
  if (layer->backward) op.gradient = gradient_rule(layer, kernel, flops.backward, types);
  return {graph.apply(std::move(op))[0]};
}

}  // namespace snug
