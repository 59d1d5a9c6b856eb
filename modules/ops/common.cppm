// What several ops' definitions share.
module;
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

/// Throws InputError, naming the op, the operand and both shapes.
void require_shape(const Graph& graph, std::string_view op, TensorId operand, const Shape& shape);

/// Throws InputError unless x is an image that the window fits.
kernels::Window window_over(const Graph& graph, std::string_view op, TensorId x,
                            const Slides& slides);

/// For an op whose work is in proportion to the samples, and whose memory is not.
std::function<Demand(Index)> per_sample(Index flops, Bytes scratch = 0, Bytes thread_scratch = 0);

/// An op of one or two inputs of one shape, without its output. It may write over
/// either, and can be fused.
Op pointwise(std::string type, Pointwise function, std::vector<TensorId> inputs, Index flops);

/// The gradient of a bias along the last axis of `dy`.
Op bias_gradient(const Cpu& cpu, TensorId dy, const Shape& shape);

/// Throws NonFiniteLoss unless `loss` is finite.
void require_finite(float loss);

/// Calls `visit(id, rows)` for each tile from the last to the first. The backward pass then writes
/// their gradients in order, so that where they are kept, they lie side by side as the tiles do.
void for_each_tile(const Graph& graph, Tiles table,
                   const std::function<void(TensorId, kernels::TableTile)>& visit);

inline kernels::Sum sum_into(const Call& call, std::size_t output = 0) {
  return {call.out(output), call.adds(output)};
}

inline kernels::Scratch scratch_of(const Call& call) {
  return kernels::Scratch(call.scratch, call.thread_scratch, call.thread_scratch_bytes);
}

/// The vectors along the last axis.
inline Index rows_of(const TensorView& view) { return view.elements() / view.shape[-1]; }

}  // namespace snug::ops
