// From the host's arrays, in any layout and type, to the arena's.
module;
#include <span>
#include <string>

module snug.embed:gather;

import snug.accumulate;
import snug.dataset;
import snug.executor;
import snug.trainer;
import :arrays;

namespace snug {

/// Returns the number of samples. Throws InputError, naming the row, for what the model cannot
/// take.
Index check_inputs(const Inputs& inputs, const Program& program);
void check_targets(const Samples& targets, const data::Field& field, Index samples,
                   const std::string& name = "the targets");

/// Fills `out` with checked samples, from the one at `first` on.
void gather(const Samples& array, Index first, const TensorView& out);
void gather_inputs(const Inputs& inputs, const Program& program, const Executor& executor,
                   const StepContext& context);

/// `shape` must outlive it.
inline DenseArray<float> dense(const TensorView& view, const Shape& shape) {
  return {std::span(view.floats(), view.elements()), shape.extents()};
}

}  // namespace snug
