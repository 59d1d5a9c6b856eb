module;
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.embed;

import :layer_probe;

namespace snug {

Layer::Layer(CustomLayer custom) : custom_(std::make_shared<CustomLayer>(std::move(custom))) {
  check_definition(*custom_);
}

Layer Layer::named(std::string name) const {
  if (name.empty()) throw InputError("a layer's name cannot be empty");
  Layer layer = *this;
  layer.name_ = std::move(name);
  return layer;
}

Model::Model(const Shape& input_shape, const std::vector<Layer>& sequence) {
  Value x = input(input_shape);
  for (const Layer& layer : sequence) x = add(layer, x);
}

Model::Value Model::input(const Shape& shape) {
  check_shape(shape, Shape::max_rank - 1, "an input");
  nodes_.push_back({.shape = shape});
  return static_cast<Value>(nodes_.size() - 1);
}

Model::Value Model::add(const Layer& layer, const std::vector<Value>& inputs) {
  if (inputs.empty()) throw InputError("a layer needs at least one input");
  for (const Value value : inputs)
    if (static_cast<std::size_t>(value) >= nodes_.size())
      throw InputError("a layer's input belongs to another model");
  nodes_.push_back({layer, inputs});
  return static_cast<Value>(nodes_.size() - 1);
}

void Model::freeze(std::string pattern) { frozen_.push_back(std::move(pattern)); }

}  // namespace snug
