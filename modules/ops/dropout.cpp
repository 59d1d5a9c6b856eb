module;
#include <any>
#include <string>
#include <vector>

#include "simd/table.hpp"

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
    const kernels::Dropout masks = masks_of(call, probability, key);
    const Index size = call.inputs[0].row(0).elements();
    split(call.cpu, call.context.samples, size, [&](Part part) {
      for (Index sample = part.begin; sample < part.end; ++sample)
        routines(call.cpu).dropout(call.in(0) + sample * size, call.out() + sample * size, size,
                                   {masks.key_of(sample).bits(), 0, probability});
    });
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
