module;
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

module snug.embed:layer_probe;

import snug.graph;
import snug.models;
import :custom;

namespace snug {

/// Throws InputError for a definition that lacks a part, or has an impossible one.
void check_definition(const CustomLayer& layer);
void check_shape(const Shape& shape, int most_axes, const std::string& name);

/// A custom layer on arrays of its own, to be timed or checked.
class LayerProbe {
 public:
  struct Array {
    Shape shape;
    std::vector<float> values = std::vector<float>(shape.elements());
  };

  /// The operands and the output's gradient are random.
  LayerProbe(const CustomLayer& layer, std::span<const Shape> inputs, Index samples,
             const GradientCheckOptions& options);

  void forward();
  void backward();

  std::vector<Array> operands;   ///< the inputs, then the weights
  std::vector<Array> gradients;  ///< of each operand
  Array output;
  Array output_gradient;

 private:
  const CustomLayer& layer_;
  std::size_t input_count_;
};

/// Adds the layer to a graph, as one op each way. Its weights are named after `owner`. Timing it
/// may take `room`.
nn::Value build_custom(Graph& graph, nn::Mode mode, const std::shared_ptr<const CustomLayer>& layer,
                       std::span<const nn::Value> inputs, const std::string& owner, Bytes room);

}  // namespace snug
