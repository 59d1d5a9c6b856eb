// What several ops' definitions share.
module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

module snug.ops:common;

import snug.graph;
import snug.kernels;
import snug.ops;

namespace snug::ops {

using namespace dtypes;
// NOLINTNEXTLINE(misc-unused-using-decls): the files that import this use them.
using kernels::FloatRuns, kernels::Matrix, kernels::Part, kernels::routines, kernels::split;

/// Which part of a table of vectors a tile holds.
struct TableTile {
  Index first;
  Index rows;
  Index width;

  bool holds(Index row) const { return row >= first && row < first + rows; }
};

/// Throws InputError, naming the op, the operand and both shapes.
void require_shape(const Graph& graph, std::string_view op, TensorId operand, const Shape& shape);

/// The shape of x, once `affine` is found to suit its last axis.
Shape checked_shape(const Graph& graph, std::string_view op, TensorId x, const Affine& affine);

/// Throws InputError unless x is an image that the window fits.
kernels::Window window_over(const Graph& graph, std::string_view op, TensorId x,
                            const Slides& slides);

/// The gradient of a bias along the last axis, from that of the output. It adds one row after
/// another, so the rows may be cut anywhere.
Op bias_gradient();

/// Its inputs are x and a weight [out, in], which may have further axes of 1.
Op linear_product();

/// Adds an op whose output, a result of the program, is an array of Score with the shape `scored`.
TensorId apply_loss(Graph& graph, Op op, std::vector<TensorId> inputs, const Shape& scored);

/// Throws NonFiniteLoss unless `loss` is finite.
void require_finite(float loss);

/// Calls `visit(id, rows)` for each tile from the last to the first. The backward pass then writes
/// their gradients in order, so that where they are kept, they lie side by side as the tiles do.
void for_each_tile(const Graph& graph, Tiles table,
                   const std::function<void(TensorId, TableTile)>& visit);

/// The name of an op, or of the one that computes its gradient.
inline std::string named(std::string_view op, bool backward) {
  return std::string(op) + (backward ? "_gradient" : "");
}

inline double flops_for(const TensorView& view, Index per_element) {
  return static_cast<double>(view.elements()) * static_cast<double>(per_element);
}

inline kernels::Sum sum_into(const Call& call, std::size_t output = 0) {
  return {call.out(output), call.adds(output)};
}

inline kernels::Scratch scratch_of(const Call& call) {
  return kernels::Scratch(call.scratch, call.thread_scratch, call.thread_scratch_bytes);
}

/// The dropout masks of one op, which has `key`, in this micro-batch.
inline kernels::Dropout masks_of(const Call& call, float probability, RandomKey key) {
  const StepContext& now = call.context;
  return {probability, now.key_for(key), now.first_place(), now.rank_info.ranks, now.shifts.data()};
}

/// The vectors along the last axis.
inline Index rows_of(const TensorView& view) { return view.elements() / view.shape[-1]; }

/// The rows of one sample, or 0 if the samples are plain vectors.
inline Index sequence_rows(const TensorView& view) {
  return view.shape.rank() > 2 ? rows_of(view) / view.shape[0] : 0;
}

/// A weight's gradient: a, transposed, times b, for sequences of `length` rows. Each starts a unit
/// of the product's depth, so neither its padding nor those before it change a bit.
void add_row_products(const Cpu& cpu, const Matrix& a, const Matrix& b, Index length,
                      kernels::Sum sum, kernels::Scratch scratch);

/// Of that product.
Demand row_products_demand(const Cpu& cpu, const Matrix& a, const Matrix& b);

/// Of c = a b, for a b that is a weight and a c of that dtype.
Demand product_demand(const Cpu& cpu, const Matrix& a, const Matrix& b, DType c);

/// Calls `write(x, y, first, count)` to fill each run of the output from that of the first input,
/// within the elements from `begin` to `end`.
template <class Write>
void map_runs(const Call& call, Index begin, Index end, const Write& write) {
  alignas(tensor_alignment) std::array<float, kernels::run_floats> buffer;
  const FloatRuns x(call.cpu, call.inputs[0], buffer.data());
  const FloatRuns y(call.cpu, call.outputs[0], buffer.data());
  for (Index first = begin; first < end; first += kernels::run_floats) {
    const Index count = std::min(kernels::run_floats, end - first);
    write(x.read(first, count), y.space(first), first, count);
    y.write(first, count);
  }
}

}  // namespace snug::ops
