module;
#include <algorithm>
#include <span>

#include "simd/table.hpp"

module snug.kernels;

import :routines;

namespace snug::kernels {

void add_positions(const Cpu& cpu, Sequences shape, const float* x, const float* table, float* y) {
  const Index width = shape.width;
  split(cpu, shape.vectors, width, [&](Part part) {
    for (Index i = part.begin; i < part.end; ++i)
      routines(cpu).add(x + i * width, table + shape.position_of(i) * width, y + i * width, width);
  });
}

void rotate(const Cpu& cpu, Sequences shape, Index heads, std::span<const float> frequencies,
            bool backwards, const float* x, float* y) {
  const Index half = std::ssize(frequencies);
  split(cpu, shape.vectors, shape.width, [&](Part part) {
    if (x != y)
      std::copy_n(x + part.begin * shape.width, part.size() * shape.width,
                  y + part.begin * shape.width);
    for (Index vector = part.begin; vector < part.end; ++vector) {
      const auto position = static_cast<float>(shape.position_of(vector));
      routines(cpu).rotate(backwards ? -position : position, frequencies.data(), half, heads,
                           y + vector * shape.width);
    }
  });
}

}  // namespace snug::kernels
