module;
#include <any>
#include <optional>
#include <string>
#include <vector>

module snug.ops;

import :common;
import :token_table;

namespace snug::ops {
namespace {

Index first_row_of(const Call& call) { return call.tile ? call.tile->first_row : 0; }

/// It may have further axes of 1, as a pointwise convolution's does.
Matrix matrix_of(const TensorView& weight) {
  const Index columns = weight.shape[1];
  return {weight.data, weight.dtype, weight.shape[0], columns, columns};
}

/// The first input, transposed, times the second.
struct WeightGradient {
  /// Each row then counts as a sequence, so that a batch may be cut anywhere in any arithmetic.
  bool is_pooled;

  static OpTraits traits() {
    return {.name = "linear_weight_gradient",
            .can_add = true,
            .rounds_inputs = true,
            .activation_tiles = true,
            .weight_tiles = WeightTiles::Rows};
  }
  static Demand demand(const Operands& of) {
    return row_products_demand(of.cpu, Matrix::of(of.inputs[0]), Matrix::of(of.inputs[1]));
  }
  void run(const Call& call) const {
    const Matrix left =
        Matrix::of(call.inputs[0]).column_range(first_row_of(call), call.outputs[0].shape[0]);
    add_row_products(call.cpu, left, Matrix::of(call.inputs[1]),
                     is_pooled ? 1 : sequence_rows(call.inputs[0]), sum_into(call),
                     scratch_of(call));
  }
  static Kernels kernels() { return {kernel<WeightGradient>({floats})}; }
};

/// x times the weight, plus perhaps a bias. The gradient of x is the same with the weight turned.
struct Linear {
  bool transposed;  ///< the weight
  bool backward = false;

  Matrix right(const TensorView& weight) const {
    return transposed ? matrix_of(weight).transposed() : matrix_of(weight);
  }

  OpTraits traits() const {
    return {.name = backward ? "linear_input_gradient" : "linear",
            .can_fuse = true,
            .rounds_inputs = true,
            .activation_tiles = true,
            .weight_tiles = WeightTiles::Rows};
  }
  Demand demand(const Operands& of) const {
    const TensorView& y = of.outputs[0];
    Demand demand = product_demand(of.cpu, Matrix::of(of.inputs[0]), right(of.inputs[1]), y.dtype);
    if (!transposed) demand.tile_scratch = FloatRuns::scratch_bytes(y, y.elements());
    return demand;
  }
  void run(const Call& call) const {
    const Matrix x = Matrix::of(call.inputs[0]);
    const Matrix weight = right(call.inputs[1]);
    const Matrix y = Matrix::of(call.outputs[0]);
    const Index first = first_row_of(call);
    kernels::MatmulOptions options{.bias = call.inputs.size() > 2 ? call.in(2) : nullptr,
                                   .epilogue = call.epilogue,
                                   .packed = {call.packed_weight, call.is_packed}};
    kernels::Scratch scratch = scratch_of(call);
    if (transposed) {  // a tile gives some of y's columns
      if (options.bias) options.bias += first;
      options.first_column = first;
      kernels::matmul(call.cpu, x, weight, y.column_range(first, weight.columns), options, scratch);
      return;
    }
    // A tile gives some terms of each sum, and the sums stay floats until the last.
    const Matrix sums =
        call.tile && y.dtype != DType::F32
            ? Matrix::of(scratch.floats(y.rows * y.columns), y.rows, y.columns, y.columns)
            : y;
    const bool is_last = first + weight.rows == x.columns;
    if (first > 0) options = {.bias = sums.row(0), .bias_stride = sums.row_stride};
    options.epilogue = is_last ? call.epilogue : Epilogue{};
    kernels::matmul(call.cpu, x.column_range(first, weight.rows), weight, is_last ? y : sums,
                    options, scratch);
  }
  static Kernels kernels() {
    return {kernel<Linear>({floats, floats_or_quantized, f32}, {floats})};
  }
  // The weight's gradient goes first: it is the last reader of x, whose space dx can then take.
  void gradient(Backward& back) const {
    const TensorId x = back.input(0);
    const TensorId dy = back.upstream();
    if (transposed && is_token_table(back.graph(), back.input(1)))
      back.emit_late(1, head_gradient(), {dy, x});
    else
      back.emit({1}, WeightGradient{back.graph().type(x).is_pooled},
                transposed ? std::vector{dy, x} : std::vector{x, dy});
    back.emit({2}, bias_gradient(), {dy});
    back.emit({0}, Linear{!transposed, true}, {dy, back.input(1)});
  }
};

}  // namespace

Op linear_product() { return Linear{true}; }

TensorId linear(Graph& graph, TensorId x, TensorId weight, std::optional<TensorId> bias,
                WeightLayout layout) {
  const bool transposed = layout == WeightLayout::OutIn;
  const Shape from = graph.type(x).shape;
  const Index out = graph.type(weight).shape[transposed ? 0 : -1];
  require_shape(graph, "linear", weight, transposed ? Shape{out, from[-1]} : Shape{from[-1], out});
  if (bias) require_shape(graph, "linear", *bias, {out});
  std::vector inputs{x, weight};
  if (bias) inputs.push_back(*bias);
  return graph.compute(Linear{transposed}, inputs, from.without_back().with_back(out));
}

}  // namespace snug::ops
