module;
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

using kernels::Score;
using Kernel = std::function<void(const Call&)>;

/// `scored` is the shape of the array of scores.
TensorId apply_loss(Graph& graph, const std::string& type, TensorId x, TensorId targets,
                    const Shape& scored, const Kernel& kernel, const Kernel& gradient_kernel) {
  const auto demand = per_sample(30 * graph.type(x).shape.elements());
  const auto gradient = [=](Backward& back) {
    back.emit({0}, {.type = type + "_gradient",
                    .inputs = {x, targets, back.output(0)},
                    .in_place = {{0, 0}},
                    .demand = demand,
                    .kernel = [=](const Call& call) {
                      const TensorView& scores = call.inputs[2];
                      for (const Score score : std::span(scores.as<Score>(), rows_of(scores)))
                        require_finite(score.loss);
                      gradient_kernel(call);
                    }});
  };
  const TensorId scores =
      graph.apply({.type = type,
                   .inputs = {x, targets},
                   .outputs = {{{scored.with_back(sizeof(Score) / sizeof(float))}}},
                   .demand = demand,
                   .kernel = kernel,
                   .gradient = gradient})[0];
  graph.tensor(scores).result = true;
  return scores;
}

}  // namespace

TensorId cross_entropy(Graph& graph, TensorId logits, TensorId targets) {
  const Shape shape = graph.type(logits).shape;
  require_shape(graph, "cross_entropy", targets, shape.without_back());
  const Index classes = shape[-1];
  return apply_loss(
      graph, "cross_entropy", logits, targets, shape.without_back(),
      [=](const Call& call) {
        kernels::cross_entropy(call.cpu, rows_of(call.inputs[0]), classes, call.in(0),
                               call.inputs[1].as<std::int32_t>(), call.outputs[0].as<Score>());
      },
      [=](const Call& call) {
        kernels::cross_entropy_gradient(call.cpu, rows_of(call.inputs[0]), classes, call.in(0),
                                        call.inputs[1].as<std::int32_t>(), call.out());
      });
}

TensorId discrepancy(Graph& graph, TensorId x, TensorId targets, kernels::Discrepancy kind,
                     const std::shared_ptr<const std::vector<float>>& factors) {
  const std::string type = kind == kernels::Discrepancy::SquaredError ? "mse" : "bce_with_logits";
  const Shape shape = graph.type(x).shape;
  require_shape(graph, type, targets, shape);
  return apply_loss(
      graph, type, x, targets, {},
      [=](const Call& call) {
        kernels::discrepancy(call.cpu, kind, call.context.samples, shape.elements(), call.in(0),
                             call.in(1), call.outputs[0].as<Score>(),
                             factors && !factors->empty() ? factors->data() : nullptr);
      },
      [=](const Call& call) {
        kernels::discrepancy_gradient(call.cpu, kind, call.inputs[0].elements(), call.in(0),
                                      call.in(1), call.out());
      });
}

}  // namespace snug::ops
