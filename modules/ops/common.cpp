module;
#include <algorithm>
#include <any>
#include <cmath>
#include <format>
#include <functional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

struct BiasGradient {
  static OpTraits traits() {
    return {
        .name = "bias_gradient", .can_add = true, .rounds_inputs = true, .activation_tiles = true};
  }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 1)}; }
  static void run(const Call& call) {
    kernels::add_rows(call.cpu, Matrix::of(call.inputs[0]), sum_into(call));
  }
  static Kernels kernels() { return {kernel<BiasGradient>({floats})}; }
};

}  // namespace

void require_shape(const Graph& graph, std::string_view op, TensorId operand, const Shape& shape) {
  if (graph.type(operand).shape != shape)
    throw InputError(std::format(R"({} needs "{}" to be {}, but it is {})", op,
                                 graph.tensors()[operand].name, to_string(shape),
                                 to_string(graph.type(operand).shape)));
}

Shape checked_shape(const Graph& graph, std::string_view op, TensorId x, const Affine& affine) {
  const Shape shape = graph.type(x).shape;
  require_shape(graph, op, affine.weight, {shape[-1]});
  require_shape(graph, op, affine.bias, {shape[-1]});
  return shape;
}

kernels::Window window_over(const Graph& graph, std::string_view op, TensorId x,
                            const Slides& slides) {
  const Shape shape = graph.type(x).shape;
  if (shape.rank() != 3)
    throw InputError(std::format("{} needs an image, but gets {}", op, to_string(shape)));
  const auto [down, across] = slides;
  if (shape[0] + 2 * down.padding < down.kernel || shape[1] + 2 * across.padding < across.kernel)
    throw InputError(std::format("{} has a {}x{} kernel, larger than its {}x{} image and padding",
                                 op, down.kernel, across.kernel, shape[0], shape[1]));
  return {shape[0], shape[1], shape[2], down, across};
}

void require_finite(float loss) {
  if (!std::isfinite(loss))
    throw NonFiniteLoss(std::string("the loss is not finite (") +
                        (std::isnan(loss) ? "NaN)" : "infinity)"));
}

void for_each_tile(const Graph& graph, Tiles table,
                   const std::function<void(TensorId, TableTile)>& visit) {
  Index end = 0;
  for (const TensorId id : table) end += graph.type(id).shape[0];
  for (const TensorId id : std::views::reverse(table)) {
    const Shape shape = graph.type(id).shape;
    end -= shape[0];
    visit(id, {end, shape[0], shape[1]});
  }
}

Demand product_demand(const Cpu& cpu, const Matrix& a, const Matrix& b, DType c) {
  const kernels::MatmulNeeds needs = kernels::matmul_needs(cpu, a, b, c);
  const double flops = 2 * static_cast<double>(a.rows) * static_cast<double>(b.rows * b.columns);
  return {.flops = flops,
          .scratch = needs.scratch,
          .thread_scratch = needs.thread_scratch,
          .product_flops = flops,
          .packed_weight = needs.packed};
}

Demand row_products_demand(const Cpu& cpu, const Matrix& a, const Matrix& b) {
  Demand demand = product_demand(cpu, a.transposed(), b, DType::F32);
  demand.packed_weight = 0;  // neither factor is one
  return demand;
}

void add_row_products(const Cpu& cpu, const Matrix& a, const Matrix& b, Index length,
                      kernels::Sum sum, kernels::Scratch scratch) {
  const Index rows = length % kernels::multiplier_of(cpu).depth_unit == 0 ? a.rows : length;
  for (Index first = 0; first < a.rows; first += rows)
    kernels::matmul(cpu, a.row_range(first, rows).transposed(), b.row_range(first, rows),
                    Matrix::of(sum.data, a.columns, b.columns, b.columns),
                    {.add = sum.add || first > 0}, scratch);
}

Op bias_gradient() { return BiasGradient{}; }

}  // namespace snug::ops
