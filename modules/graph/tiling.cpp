module;
#include <optional>

module snug.graph;

namespace snug {

std::optional<Rows> rows_for_tiles(const OpTraits& traits, const TensorType& operand) {
  constexpr Index row_unit = product_depth_unit;
  constexpr Index element_unit = 4096;  // at which a sum of squares may be cut
  const Shape& shape = operand.shape;
  if (shape.rank() == 0) return std::nullopt;
  if (operand.per_sample) {
    if (traits.activation_tiles) return Rows{TileAxis::Activations, shape[-1], row_unit};
  } else if (traits.weight_tiles == WeightTiles::Elements) {
    return Rows{TileAxis::Weights, 1, element_unit};
  } else if (traits.weight_tiles == WeightTiles::Rows && shape.rank() >= 2) {
    return Rows{TileAxis::Weights, shape.without_front().elements(), row_unit};
  }
  return std::nullopt;
}

}  // namespace snug
