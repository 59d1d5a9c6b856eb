module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "simd/table.hpp"

module snug.kernels;

namespace snug::kernels {

const simd::Activation& activation(const Cpu& cpu, Activation kind) {
  using simd::Table;
  constexpr std::array members{&Table::relu, &Table::gelu, &Table::gelu_tanh,
                               &Table::silu, &Table::tanh, &Table::sigmoid};
  return routines(cpu).*members[static_cast<std::size_t>(kind)];
}

void map(const Cpu& cpu, Pointwise function, const TensorView& a, const TensorView& b,
         const TensorView& y, const Epilogue& epilogue) {
  split(cpu, y.elements(), 1, [&](Part part) {
    alignas(tensor_alignment) std::array<std::array<float, run_floats>, 3> buffers;
    const FloatRuns left(cpu, a, buffers[0].data());
    const FloatRuns right(cpu, b, buffers[1].data());
    const FloatRuns result(cpu, y, buffers[2].data());
    for (Index first = part.begin; first < part.end; first += run_floats) {
      const Index count = std::min(run_floats, part.end - first);
      const float* x = left.read(first, count);
      function(x, b.data == a.data ? x : right.read(first, count), result.space(first), count);
      apply(cpu, epilogue, result.space(first), first, count);
      result.write(first, count);
    }
  });
}

void accumulate(const Cpu& cpu, const float* x, Sum sum, Index n) {
  split(cpu, n, 1, [&](Part part) {
    float* to = sum.data + part.begin;
    if (sum.add)
      routines(cpu).add(to, x + part.begin, to, part.size());
    else if (x != sum.data)
      std::copy_n(x + part.begin, part.size(), to);
  });
}

void clear(const Cpu& cpu, float* x, Index n) {
  split(cpu, n, 1, [&](Part part) { std::fill_n(x + part.begin, part.size(), 0.0F); });
}

}  // namespace snug::kernels
