module;
#include <algorithm>

#include "simd/table.hpp"

module snug.kernels;

import :routines;

namespace snug::kernels {

void layer_norm(const Cpu& cpu, Index rows, Index width, const float* x, NormWeights weights,
                float* y) {
  split(cpu, rows, width, [&](Part part) {
    const Index at = part.begin * width;
    routines(cpu).layer_norm({x + at, part.size(), width}, weights.weight, weights.bias,
                             weights.epsilon, y + at);
  });
}

void layer_norm_gradient(const Cpu& cpu, Index rows, Index width, const float* x,
                         NormWeights weights, const float* dy, NormGradients out,
                         const Epilogue& epilogue, Scratch scratch) {
  float* partial = scratch.floats(2 * width * cpu.threads);  // [threads, 2, width]
  const int parts = split(cpu, rows, width, [&](Part part) {
    float* sums = partial + 2 * width * part.index;
    std::fill_n(sums, 2 * width, 0.0F);
    in_runs(part, width, epilogue, [&](Part run) {
      const Index at = run.begin * width;
      routines(cpu).layer_norm_gradient({x + at, run.size(), width}, weights.weight,
                                        weights.epsilon, dy + at, out.dx + at, sums,
                                        out.dbias.data ? sums + width : nullptr);
    });
  });
  gather_sums(cpu, partial, parts, 2 * width, out.dweight, width);
  if (out.dbias.data) gather_sums(cpu, partial + width, parts, 2 * width, out.dbias, width);
}

Bytes layer_norm_gradient_scratch(const Cpu& cpu, Index width) {
  return Scratch::bytes_for(2 * width * cpu.threads);
}

}  // namespace snug::kernels
