module;
#include <cmath>
#include <format>
#include <functional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {

void require_shape(const Graph& graph, std::string_view op, TensorId operand, const Shape& shape) {
  if (graph.type(operand).shape != shape)
    throw InputError(std::format(R"({} needs "{}" to be {}, but it is {})", op,
                                 graph.tensors()[operand].name, to_string(shape),
                                 to_string(graph.type(operand).shape)));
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

std::function<Demand(Index)> per_sample(Index flops, Bytes scratch, Bytes thread_scratch) {
  return [=](Index samples) {
    return Demand{static_cast<double>(flops) * static_cast<double>(samples), scratch,
                  thread_scratch};
  };
}

Op pointwise(std::string type, Pointwise function, std::vector<TensorId> inputs, Index flops) {
  const bool binary = inputs.size() == 2;
  return {.type = std::move(type),
          .inputs = std::move(inputs),
          .in_place = binary ? std::vector<InPlace>{{0, 0}, {0, 1}} : std::vector<InPlace>{{0, 0}},
          .can_fuse = true,
          .pointwise = function,
          .demand = per_sample(flops),
          .kernel = [=](const Call& call) {
            kernels::map(call.cpu, function, call.in(0), call.inputs.back().floats(), call.out(),
                         call.outputs[0].elements(), call.epilogue);
          }};
}

void require_finite(float loss) {
  if (!std::isfinite(loss))
    throw NonFiniteLoss(std::string("the loss is not finite (") +
                        (std::isnan(loss) ? "NaN)" : "infinity)"));
}

void for_each_tile(const Graph& graph, Tiles table,
                   const std::function<void(TensorId, kernels::TableTile)>& visit) {
  Index end = 0;
  for (const TensorId id : table) end += graph.type(id).shape[0];
  for (const TensorId id : std::views::reverse(table)) {
    const Shape shape = graph.type(id).shape;
    end -= shape[0];
    visit(id, {end, shape[0], shape[1]});
  }
}

Op bias_gradient(const Cpu& cpu, TensorId dy, const Shape& shape) {
  return {.type = "bias_gradient",
          .inputs = {dy},
          .can_add = true,
          .demand = per_sample(shape.elements(), kernels::sum_rows_scratch(cpu, shape[-1])),
          .kernel = [](const Call& call) {
            kernels::sum_rows(call.cpu, call.in(0), rows_of(call.inputs[0]),
                              call.inputs[0].shape[-1], sum_into(call), scratch_of(call));
          }};
}

}  // namespace snug::ops
