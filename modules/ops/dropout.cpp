module;
#include <functional>
#include <string>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// Its own gradient: the same key draws the same mask, so none is stored.
Op masking(const char* type, TensorId x, Index size, float probability, RandomKey key) {
  return {.type = type,
          .inputs = {x},
          .in_place = {{0, 0}},
          .demand = per_sample(12 * size),
          .kernel = [=](const Call& call) {
            const StepContext& now = call.context;
            kernels::dropout(
                call.cpu, {probability, now.key_for(key), now.first_place(), now.rank_info.ranks},
                call.in(0), call.out(), now.samples, size);
          }};
}

}  // namespace

TensorId dropout(Graph& graph, TensorId x, float probability) {
  if (probability == 0) return x;
  const Index size = graph.type(x).shape.elements();
  const RandomKey key = RandomKey(0).fork(graph.site().scope).fork("dropout");
  Op op = masking("dropout", x, size, probability, key);
  op.outputs = {{graph.type(x)}};
  op.gradient = [=](Backward& back) {
    back.emit({0}, masking("dropout_gradient", back.upstream(), size, probability, key));
  };
  return graph.apply(std::move(op))[0];
}

}  // namespace snug::ops
