module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <format>
#include <functional>
#include <optional>
#include <set>
#include <snug/layer_call.hpp>
#include <span>
#include <string>
#include <vector>

module snug.embed;

import :layer_probe;

namespace snug {
namespace {

LayerCall::Array view_of(LayerProbe::Array& array) {
  return {array.values.data(), array.shape.extents().data(), array.shape.rank()};
}

std::vector<LayerCall::Array> views_of(std::vector<LayerProbe::Array>& arrays) {
  std::vector<LayerCall::Array> views(arrays.size());
  std::ranges::transform(arrays, views.begin(), view_of);
  return views;
}

void randomize(LayerProbe::Array& array, RandomKey key, float least, float most) {
  for (std::size_t i = 0; i < array.values.size(); ++i)
    array.values[i] = std::lerp(least, most, key.fork(i).uniform());
}

}  // namespace

void check_shape(const Shape& shape, int most_axes, const std::string& name) {
  if (shape.rank() < 1 || shape.rank() > most_axes || std::ranges::min(shape.extents()) < 1)
    throw InputError(std::format("{} has the shape {}, but needs 1 to {} axes of at least 1", name,
                                 to_string(shape), most_axes));
}

void check_definition(const CustomLayer& layer) {
  const std::string name = "custom layer \"" + layer.type + '"';
  if (!layer.forward) throw InputError(name + " has no forward function");
  if (layer.output) check_shape(*layer.output, Shape::max_rank - 1, "the output of " + name);
  if (layer.flops && (*layer.flops < 0 || !std::isfinite(*layer.flops)))
    throw InputError(name + " needs flops that are finite, and not negative");
  std::set<std::string> names;
  for (const CustomLayer::Weight& weight : layer.weights) {
    if (weight.name.empty() || !names.insert(weight.name).second)
      throw InputError(name + " needs a different name for each weight");
    check_shape(weight.shape, Shape::max_rank, "weight \"" + weight.name + "\" of " + name);
  }
}

LayerProbe::LayerProbe(const CustomLayer& layer, std::span<const Shape> inputs, Index samples,
                       const GradientCheckOptions& options)
    : output{layer.output.value_or(inputs[0]).with_front(samples)},
      output_gradient(output),
      layer_(layer),
      input_count_(inputs.size()) {
  for (const Shape& shape : inputs) operands.push_back({shape.with_front(samples)});
  for (const CustomLayer::Weight& weight : layer.weights) operands.push_back({weight.shape});
  gradients = operands;
  const RandomKey key(options.seed);
  for (std::size_t i = 0; i < operands.size(); ++i)
    randomize(operands[i], key.fork(i), options.least, options.most);
  randomize(output_gradient, key.fork("output"), -1, 1);
}

void LayerProbe::forward() {
  std::ranges::fill(output.values, 0.0F);
  const std::vector<LayerCall::Array> views = views_of(operands);
  layer_.forward({.inputs = std::span(views).first(input_count_),
                  .weights = std::span(views).subspan(input_count_),
                  .output = view_of(output)});
}

void LayerProbe::backward() {
  for (Array& gradient : gradients) std::ranges::fill(gradient.values, 0.0F);
  const std::vector<LayerCall::Array> views = views_of(operands);
  const std::vector<LayerCall::Array> results = views_of(gradients);
  layer_.backward(
      {.inputs = std::span(views).first(layer_.backward_reads_inputs ? input_count_ : 0),
       .weights = std::span(views).subspan(input_count_),
       .output = layer_.backward_reads_output ? view_of(output) : LayerCall::Array{},
       .output_gradient = view_of(output_gradient),
       .input_gradients = std::span(results).first(input_count_),
       .weight_gradients = std::span(results).subspan(input_count_)});
}

}  // namespace snug
