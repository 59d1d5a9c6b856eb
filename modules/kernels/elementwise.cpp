module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "simd/table.hpp"

module snug.kernels;

import :routines;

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
Pointwise addition(const Cpu& cpu) { return routines(cpu).add; }
Pointwise multiplication(const Cpu& cpu) { return routines(cpu).multiply; }

void map(const Cpu& cpu, Pointwise function, const float* a, const float* b, float* y, Index n,
         const Epilogue& epilogue) {
  split(cpu, n, 1, [&](Part part) {
    in_runs(part, 1, epilogue,
            [&](Part run) { function(a + run.begin, b + run.begin, y + run.begin, run.size()); });
  });
}

void scale(const Cpu& cpu, const float* x, float factor, float* y, Index n) {
  split(cpu, n, 1, [&](Part part) {
    routines(cpu).float_summation.start(x + part.begin, factor, y + part.begin, part.size());
  });
}

void accumulate(const Cpu& cpu, const float* x, Sum sum, Index n) {
  if (sum.add)
    map(cpu, addition(cpu), sum.data, x, sum.data, n);
  else if (x != sum.data)
    split(cpu, n, 1,
          [&](Part part) { std::copy_n(x + part.begin, part.size(), sum.data + part.begin); });
}

void clear(const Cpu& cpu, float* x, Index n) {
  split(cpu, n, 1, [&](Part part) { std::fill_n(x + part.begin, part.size(), 0.0F); });
}

void dropout(const Cpu& cpu, const Dropout& dropout, const float* x, float* y, Index samples,
             Index sample_size) {
  split(cpu, samples, sample_size, [&](Part part) {
    for (Index sample = part.begin; sample < part.end; ++sample) {
      const RandomKey key = dropout.key_of(sample);
      const Index at = sample * sample_size;
      routines(cpu).dropout(x + at, y + at, sample_size, {key.bits(), 0, dropout.probability});
    }
  });
}

void transpose(const Cpu& cpu, const float* x, float* y, Index samples, Index rows, Index columns) {
  const Index size = rows * columns;
  if (rows == 1 || columns == 1) {
    accumulate(cpu, x, {y, false}, samples * size);
    return;
  }
  constexpr Index block = 16;  // a cache line of floats
  split(cpu, samples, size, [&](Part part) {
    for (Index at = part.begin * size; at < part.end * size; at += size)
      for (Index first = 0; first < rows; first += block)
        for (Index column = 0; column < columns; ++column)
          for (Index row = first; row < std::min(first + block, rows); ++row)
            y[at + column * rows + row] = x[at + row * columns + column];
  });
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

void sum_rows(const Cpu& cpu, const float* x, Index rows, Index width, Sum sum, Scratch scratch) {
  float* partial = scratch.floats(cpu.threads * width);
  const int parts = split(cpu, rows, width, [&](Part part) {
    float* sums = partial + part.index * width;
    std::fill_n(sums, width, 0.0F);
    routines(cpu).column_sums({x + part.begin * width, part.size(), width}, sums);
  });
  gather_sums(cpu, partial, parts, width, sum, width);
}

Bytes sum_rows_scratch(const Cpu& cpu, Index width) {
  return Scratch::bytes_for(cpu.threads * width);
}

}  // namespace snug::kernels
