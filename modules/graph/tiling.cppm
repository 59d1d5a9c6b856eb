// How an op's operands can be cut into tiles without changing a bit of its result.
module;
#include <optional>

export module snug.graph:tiling;

import snug.core;
import :builder;
import :op;

export namespace snug {

/// In any arithmetic, a product's sum may be cut at multiples of this.
inline constexpr Index product_depth_unit = 32;

/// An operand as rows, of which a tile has a whole number of units.
struct Rows {
  TileAxis axis;
  Index width;  ///< the elements in a row
  Index unit;   ///< the rows in a unit
};

/// None if an op with those traits needs such an operand whole.
std::optional<Rows> rows_for_tiles(const OpTraits& traits, const TensorType& operand);

}  // namespace snug
