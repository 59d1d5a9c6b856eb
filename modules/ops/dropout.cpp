module;
#include <any>
#include <cstdint>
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
        map_runs(call, sample * size, (sample + 1) * size,
                 [&](const float* x, float* y, Index first, Index count) {
                   const auto index = static_cast<std::uint32_t>(first - sample * size);
                   routines(call.cpu).dropout(x, y, count,
                                              {masks.key_of(sample).bits(), index, probability});
                 });
    });
  }
  static Kernels kernels() { return {kernel<Dropout>({floats}, {floats})}; }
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
