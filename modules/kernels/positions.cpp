module;
#include <algorithm>
#include <array>
#include <span>

#include "simd/table.hpp"

module snug.kernels;

import :routines;

namespace snug::kernels {

void add_positions(const Cpu& cpu, Sequences shape, const float* x, const TensorView& table,
                   float* y) {
  const Index width = shape.width;
  split(cpu, shape.vectors, width, [&](Part part) {
    std::array<float, 1024> buffer;
    for (Index i = part.begin; i < part.end; ++i)
      for (Index j = 0; j < width; j += std::ssize(buffer)) {
        const Index count = std::min(std::ssize(buffer), width - j);
        decode(table, shape.position_of(i) * width + j, std::span(buffer).first(count));
        routines(cpu).add(x + i * width + j, buffer.data(), y + i * width + j, count);
      }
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
