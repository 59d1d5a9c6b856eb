module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <span>

#include "simd/table.hpp"

module snug.kernels;

namespace snug::kernels {
namespace {

const simd::Activation& routines_for(const Cpu& cpu, Activation kind) {
  using simd::Table;
  constexpr std::array members{&Table::relu, &Table::gelu, &Table::gelu_tanh,
                               &Table::silu, &Table::tanh, &Table::sigmoid};
  return routines(cpu).*members[static_cast<std::size_t>(kind)];
}

}  // namespace

Pointwise activation(const Cpu& cpu, Activation kind) { return routines_for(cpu, kind).forward; }
Pointwise activation_gradient(const Cpu& cpu, Activation kind) {
  return routines_for(cpu, kind).backward;
}

void map(const Cpu& cpu, Pointwise function, const float* a, const float* b, float* y, Index n,
         const Epilogue& epilogue) {
  split(cpu, n, 1, [&](Part part) {
    in_runs(part, 1, epilogue,
            [&](Part run) { function(a + run.begin, b + run.begin, y + run.begin, run.size()); });
  });
}

void accumulate(const Cpu& cpu, const float* x, Sum sum, Index n) {
  if (sum.add)
    map(cpu, routines(cpu).add, sum.data, x, sum.data, n);
  else if (x != sum.data)
    split(cpu, n, 1,
          [&](Part part) { std::copy_n(x + part.begin, part.size(), sum.data + part.begin); });
}

void clear(const Cpu& cpu, float* x, Index n) {
  split(cpu, n, 1, [&](Part part) { std::fill_n(x + part.begin, part.size(), 0.0F); });
}

void copy_rows(const Cpu& cpu, const float* x, Index x_stride, float* y, Index y_stride, Index rows,
               Index width) {
  split(cpu, rows, width, [&](Part part) {
    for (Index row = part.begin; row < part.end; ++row)
      std::copy_n(x + row * x_stride, width, y + row * y_stride);
  });
}

void gather_sums(const Cpu& cpu, const float* partial, int parts, Index stride, Sum sum, Index n) {
  for (int part = 0; part < parts; ++part)
    accumulate(cpu, partial + part * stride, {sum.data, sum.add || part > 0}, n);
}

double sum_squares(const Cpu& cpu, const float* x, Index n, Scratch scratch) {
  constexpr Index block = 4096;  // as many as a float can sum without losing much
  auto* partial = reinterpret_cast<double*>(scratch.take(sum_squares_scratch(cpu)).data());
  const int parts = split(cpu, n, 1, [&](Part part) {
    double sum = 0;
    for (Index at = part.begin; at < part.end; at += block)
      sum += routines(cpu).dot(x + at, x + at, std::min(block, part.end - at));
    partial[part.index] = sum;
  });
  return std::accumulate(partial, partial + parts, 0.0);
}

Bytes sum_squares_scratch(const Cpu& cpu) { return align_up(cpu.threads * Bytes{sizeof(double)}); }

}  // namespace snug::kernels
