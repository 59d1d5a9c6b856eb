// A loss reads x and the targets, and scores each row of x. Its gradient is that of the sum of the
// losses. That also reads the scores, to check them.
module;
#include <algorithm>
#include <any>
#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

constexpr Index flops_per_element = 30;

void require_finite_scores(const TensorView& scores) {
  for (const Score score : std::span(scores.as<Score>(), rows_of(scores)))
    require_finite(score.loss);
}

struct CrossEntropyGradient {
  static OpTraits traits() { return {.name = "cross_entropy_gradient", .in_place = {{0, 0}}}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], flops_per_element)}; }
  static void run(const Call& call) {
    require_finite_scores(call.inputs[2]);
    const Index classes = call.inputs[0].shape[-1];
    const auto* targets = call.inputs[1].as<std::int32_t>();
    split(call.cpu, rows_of(call.inputs[0]), classes, [&](Part part) {
      for (Index row = part.begin; row < part.end; ++row) {
        float* dx = call.out() + row * classes;
        if (targets[row] == ignored_target) {
          std::fill_n(dx, classes, 0.0F);
        } else {
          routines(call.cpu).softmax(call.in(0) + row * classes, dx, classes);
          dx[targets[row]] -= 1;
        }
      }
    });
  }
  static Kernels kernels() { return {kernel<CrossEntropyGradient>({f32, i32, f32})}; }
};

struct CrossEntropy {
  static Score score(const simd::Table& simd, const float* logits, Index classes, Index target) {
    if (target == ignored_target) return {0, 0};
    const float* chosen = logits + target;
    const float most = simd.maximum(logits, classes);
    // Of equal maxima, the first is the prediction.
    const bool hit = *chosen == most && std::find(logits, chosen, most) == chosen;
    return {std::log(simd.sum_exp(logits, most, classes)) + (most - *chosen), hit ? 1.0F : 0.0F};
  }

  static OpTraits traits() { return {"cross_entropy"}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], flops_per_element)}; }
  static void run(const Call& call) {
    const Index classes = call.inputs[0].shape[-1];
    split(call.cpu, rows_of(call.inputs[0]), classes, [&](Part part) {
      for (Index row = part.begin; row < part.end; ++row)
        call.outputs[0].as<Score>()[row] = score(routines(call.cpu), call.in(0) + row * classes,
                                                 classes, call.inputs[1].as<std::int32_t>()[row]);
    });
  }
  static Kernels kernels() { return {kernel<CrossEntropy>({f32, i32})}; }
  static void gradient(Backward& back) {
    back.emit({0}, CrossEntropyGradient{}, {back.input(0), back.input(1), back.output(0)});
  }
};

const char* name_of(Discrepancy kind) {
  return kind == Discrepancy::SquaredError ? "mse" : "bce_with_logits";
}

struct ElementLossGradient {
  Discrepancy kind;

  OpTraits traits() const { return {.name = named(name_of(kind), true), .in_place = {{0, 0}}}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], flops_per_element)}; }
  void run(const Call& call) const {
    require_finite_scores(call.inputs[2]);
    const simd::Table& simd = routines(call.cpu);
    kernels::map(call.cpu,
                 kind == Discrepancy::SquaredError ? simd.squared_error_gradient
                                                   : simd.logistic_loss_gradient,
                 call.inputs[0], call.inputs[1], call.outputs[0]);
  }
};

struct ElementLoss {
  Discrepancy kind;
  std::shared_ptr<const std::vector<float>> factors;

  Score score(const simd::Table& simd, const float* x, const float* targets, Index width) const {
    if (factors && !factors->empty()) {
      float loss = 0;
      for (Index i = 0; i < width; ++i) {
        const float error = (x[i] - targets[i]) / (*factors)[i];
        loss += error * error;
      }
      return {loss, 0};
    }
    if (kind == Discrepancy::SquaredError) return {simd.squared_error(x, targets, width), 0};
    Index hits = 0;
    for (Index i = 0; i < width; ++i) hits += (x[i] > 0) == (targets[i] > 0.5F) ? 1 : 0;
    return {simd.logistic_loss(x, targets, width), static_cast<float>(hits)};
  }

  OpTraits traits() const { return {name_of(kind)}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], flops_per_element)}; }
  void run(const Call& call) const {
    const Index width = call.inputs[0].row(0).elements();
    split(call.cpu, call.context.samples, width, [&](Part part) {
      for (Index row = part.begin; row < part.end; ++row)
        call.outputs[0].as<Score>()[row] =
            score(routines(call.cpu), call.in(0) + row * width, call.in(1) + row * width, width);
    });
  }
  void gradient(Backward& back) const {
    back.emit({0}, ElementLossGradient{kind}, {back.input(0), back.input(1), back.output(0)});
  }
};

/// It scores nothing, and its gradient is a copy of the second input.
struct GivenGradient {
  bool backward = false;

  OpTraits traits() const { return {named("cached_loss", backward)}; }
  void run(const Call& call) const {
    if (backward)
      kernels::accumulate(call.cpu, call.in(0), {call.out(), false}, call.inputs[0].elements());
    else
      std::fill_n(call.outputs[0].as<Score>(), call.context.samples, Score{});
  }
  static void gradient(Backward& back) {
    back.emit({0}, GivenGradient{true}, {back.input(1), back.output(0)});
  }
};

}  // namespace

TensorId given_gradient(Graph& graph, TensorId x, TensorId gradient) {
  require_shape(graph, "cached_loss", gradient, graph.type(x).shape);
  return apply_loss(graph, GivenGradient{}, {x, gradient}, {});
}

TensorId cross_entropy(Graph& graph, TensorId logits, TensorId targets) {
  const Shape scored = graph.type(logits).shape.without_back();
  require_shape(graph, "cross_entropy", targets, scored);
  return apply_loss(graph, CrossEntropy{}, {logits, targets}, scored);
}

TensorId discrepancy(Graph& graph, TensorId x, TensorId targets, Discrepancy kind,
                     const std::shared_ptr<const std::vector<float>>& factors) {
  require_shape(graph, name_of(kind), targets, graph.type(x).shape);
  return apply_loss(graph, ElementLoss{kind, factors}, {x, targets}, {});
}

TensorId apply_loss(Graph& graph, Op op, std::vector<TensorId> inputs, const Shape& scored) {
  const TensorId scores = graph.compute(std::move(op), std::move(inputs),
                                        scored.with_back(sizeof(Score) / sizeof(float)));
  graph.tensor(scores).result = true;
  return scores;
}

}  // namespace snug::ops
