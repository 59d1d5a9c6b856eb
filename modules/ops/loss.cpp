module;
#include <any>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

using kernels::Score;

/// A loss reads x and the targets. Its gradient also reads the scores, to check them.
struct Loss {
  bool backward = false;

  OpTraits traits_as(const char* name) const {
    return {named(name, backward),
            backward ? std::vector<InPlace>{{0, 0}} : std::vector<InPlace>{}};
  }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 30)}; }

  static void require_finite_scores(const Call& call) {
    const TensorView& scores = call.inputs[2];
    for (const Score score : std::span(scores.as<Score>(), rows_of(scores)))
      require_finite(score.loss);
  }
};

struct CrossEntropy : Loss {
  OpTraits traits() const { return traits_as("cross_entropy"); }
  void run(const Call& call) const {
    const TensorView& x = call.inputs[0];
    const auto* targets = call.inputs[1].as<std::int32_t>();
    if (backward) {
      require_finite_scores(call);
      kernels::cross_entropy_gradient(call.cpu, rows_of(x), x.shape[-1], x.floats(), targets,
                                      call.out());
    } else {
      kernels::cross_entropy(call.cpu, rows_of(x), x.shape[-1], x.floats(), targets,
                             call.outputs[0].as<Score>());
    }
  }
  static Kernels kernels() { return {kernel<CrossEntropy>({f32, i32, f32})}; }
  static void gradient(Backward& back) {
    back.emit({0}, CrossEntropy{{true}}, {back.input(0), back.input(1), back.output(0)});
  }
};

const char* name_of(kernels::Discrepancy kind) {
  return kind == kernels::Discrepancy::SquaredError ? "mse" : "bce_with_logits";
}

struct Discrepancy : Loss {
  kernels::Discrepancy kind;
  std::shared_ptr<const std::vector<float>> factors;

  OpTraits traits() const { return traits_as(name_of(kind)); }
  void run(const Call& call) const {
    const Index size = call.inputs[0].elements();
    if (backward) {
      require_finite_scores(call);
      kernels::discrepancy_gradient(call.cpu, kind, size, call.in(0), call.in(1), call.out());
    } else {
      kernels::discrepancy(call.cpu, kind, call.context.samples, size / call.context.samples,
                           call.in(0), call.in(1), call.outputs[0].as<Score>(),
                           factors && !factors->empty() ? factors->data() : nullptr);
    }
  }
  void gradient(Backward& back) const {
    back.emit({0}, Discrepancy{{true}, kind}, {back.input(0), back.input(1), back.output(0)});
  }
};

}  // namespace

TensorId cross_entropy(Graph& graph, TensorId logits, TensorId targets) {
  const Shape scored = graph.type(logits).shape.without_back();
  require_shape(graph, "cross_entropy", targets, scored);
  return apply_loss(graph, CrossEntropy{}, {logits, targets}, scored);
}

TensorId discrepancy(Graph& graph, TensorId x, TensorId targets, kernels::Discrepancy kind,
                     const std::shared_ptr<const std::vector<float>>& factors) {
  require_shape(graph, name_of(kind), targets, graph.type(x).shape);
  return apply_loss(graph, Discrepancy{{}, kind, factors}, {x, targets}, {});
}

TensorId apply_loss(Graph& graph, Op op, std::vector<TensorId> inputs, const Shape& scored) {
  const TensorId scores = graph.compute(std::move(op), std::move(inputs),
                                        scored.with_back(sizeof(Score) / sizeof(float)));
  graph.tensor(scores).result = true;
  return scores;
}

}  // namespace snug::ops
