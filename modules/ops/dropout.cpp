module;
#include <any>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// Its own gradient: the same key draws the same mask, so none is stored.
struct Dropout {
  float probability;
  RandomKey key;
  bool backward = false;

  OpTraits traits() const { return {.name = named("dropout", backward), .in_place = {{0, 0}}}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 12)}; }
  void run(const Call& call) const {
    kernels::dropout(call.cpu, masks_of(call, probability, key), call.in(0), call.out(),
                     call.context.samples, call.inputs[0].elements() / call.context.samples);
  }
  void gradient(Backward& back) const {
    back.emit({0}, Dropout{probability, key, true}, {back.upstream()});
  }
};

}  // namespace

TensorId dropout(Graph& graph, TensorId x, float probability) {
  if (probability == 0) return x;
  const RandomKey key = RandomKey(0).fork(graph.site().scope).fork("dropout");
  return graph.compute(Dropout{probability, key}, {x}, graph.type(x).shape);
}

}  // namespace snug::ops
