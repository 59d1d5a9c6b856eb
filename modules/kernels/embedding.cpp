module;
#include <algorithm>
#include <cstdint>
#include <span>

#include "simd/table.hpp"

module snug.kernels;

import :routines;

namespace snug::kernels {

void embed(const Cpu& cpu, const std::int32_t* tokens, Index count, TableTile tile,
           const TensorView& table, const float* others, float* y) {
  const Index width = tile.width;
  split(cpu, count, width, [&](Part part) {
    for (Index i = part.begin; i < part.end; ++i) {
      if (tile.holds(tokens[i]))
        decode(table, (tokens[i] - tile.first) * width, std::span(y + i * width, width));
      else if (!others)
        std::fill_n(y + i * width, width, 0.0F);
      else if (others != y)
        std::copy_n(others + i * width, width, y + i * width);
    }
  });
}

void embedding_gradient(const Cpu& cpu, const std::int32_t* tokens, Index count, Index length,
                        TableTile tile, Index padding, const float* dy, Sum table) {
  const Index width = tile.width;
  if (!table.add) clear(cpu, table.data, tile.rows * width);
  // Each row of the table belongs to one thread, so no two threads add to the same place.
  const int parts = parts_for(cpu, count, width);
  split(cpu, parts, float_grain, [&](Part part) {
    for (Index i = 0; i < count; ++i) {
      const Index row = tokens ? tokens[i] : i % length;
      if (!tile.holds(row) || row == padding || row % parts != part.index) continue;
      float* sum = table.data + (row - tile.first) * width;
      routines(cpu).add(sum, dy + i * width, sum, width);
    }
  });
}

}  // namespace snug::kernels
