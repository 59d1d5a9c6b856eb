// From the host's arrays, in any layout and type, to the arena's.
module;
#include <optional>
#include <span>
#include <string>

module snug.embed:gather;

import snug.accumulate;
import snug.dataset;
import snug.programs;
import :arrays;

namespace snug {

struct Extent {
  Index samples = 0;
  std::optional<Index> length;  ///< of rows of tokens that are shorter than the model's
};

/// These throw InputError, naming the row, for what the model cannot take.
Extent check_inputs(const Inputs& inputs, const Program& program, bool may_be_short);
void check_targets(const Samples& targets, data::Field field, Extent extent,
                   const std::string& name = "the targets");

/// Fills `out` with checked samples, from the one at `first` on.
void gather(const Samples& array, Index first, const TensorView& out);

/// `shape` must outlive it.
inline DenseArray<float> dense(const TensorView& view, const Shape& shape) {
  return {std::span(view.floats(), view.elements()), shape.extents()};
}

}  // namespace snug
