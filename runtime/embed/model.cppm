module;
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

export module snug.embed:model;

import snug.core;
import :custom;

export namespace snug {

class Layer {
 public:
  struct BuiltIn;

  /// Any layer of a run file but `repeat`. Throws InputError for a bad key or value.
  static Layer from_json(std::string_view json);
  explicit Layer(BuiltIn built_in);
  Layer(CustomLayer custom);

  /// Its weights are `name.weight` and so on, and every layer of that name shares them. A layer
  /// with no name takes its number.
  Layer named(std::string name) const;

 private:
  friend struct ModelReader;

  std::shared_ptr<const BuiltIn> built_in_;
  std::shared_ptr<const CustomLayer> custom_;
  std::string name_;
};

namespace layers {

struct Conv2dOptions {
  Index stride = 1;
  Index padding = 0;
  Index groups = 1;
  bool bias = true;
};

struct PoolingOptions {
  std::optional<Index> stride;  ///< by default, the kernel's size
  Index padding = 0;
};

Layer linear(Index out, bool bias = true);
Layer conv2d(Index out, Index kernel, const Conv2dOptions& options = {});
Layer relu();
Layer gelu();
Layer silu();
Layer tanh();
Layer sigmoid();
Layer flatten();
Layer layer_norm();
Layer batch_norm();
Layer group_norm(Index groups);
Layer dropout(double p = 0.5);
Layer max_pool2d(Index kernel, const PoolingOptions& options = {});
Layer avg_pool2d(Index kernel, const PoolingOptions& options = {});
Layer global_avg_pool();

// These take any number of inputs.
Layer sum();
/// `axis` is one of a sample's: 0 joins features, or an image's channels.
Layer concat(Index axis = 0);

}  // namespace layers

/// Layers that read inputs and earlier layers. The last one added gives the output.
class Model {
 public:
  /// An input, or a layer's output.
  enum class Value : std::size_t {};

  Model() = default;
  /// One layer after another.
  Model(const Shape& input_shape, const std::vector<Layer>& sequence);

  /// `shape` is that of one sample. A trainer takes its arrays in the order of these calls.
  Value input(const Shape& shape);
  Value add(const Layer& layer, Value x) { return add(layer, std::vector{x}); }
  Value add(const Layer& layer, const std::vector<Value>& inputs);

  /// Stops training the weights whose names match a glob pattern.
  void freeze(std::string pattern);

 private:
  friend struct ModelReader;

  struct Node {
    std::optional<Layer> layer;  ///< none for an input
    std::vector<Value> inputs;
    Shape shape;  ///< of an input
  };

  std::vector<Node> nodes_;
  std::vector<std::string> frozen_;
};

}  // namespace snug
