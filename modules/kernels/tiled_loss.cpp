module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

#include "simd/table.hpp"

module snug.kernels;

import :routines;

namespace snug::kernels {
namespace {

Matrix<const float> x_of(const Logits& of) { return {of.x, of.rows, of.tile.width, of.tile.width}; }

Matrix<float> compute(const Cpu& cpu, const Logits& of, Scratch& scratch) {
  const Matrix<float> logits{scratch.floats(of.rows * of.tile.rows), of.rows, of.tile.rows,
                             of.tile.rows};
  matmul(cpu, x_of(of), {of.table, true}, logits, {}, scratch);
  return logits;
}

/// One row's two vectors, ready for this tile's weighted rows to be added.
void carry_vectors(const simd::Table& simd, const float* before, float fading, float* after,
                   Index width) {
  if (!before) {
    std::fill_n(after, 2 * width, 0.0F);
  } else {
    simd.float_summation.start(before, fading, after, width);
    if (before != after) std::copy_n(before + width, width, after + width);
  }
}

}  // namespace

float Softmax::loss() const { return std::log(sum) + (most - chosen); }

void add_tile(const Cpu& cpu, const Logits& logits, Running<const Softmax, const float> before,
              Running<Softmax, float> after, Scratch scratch) {
  const simd::Table& simd = routines(cpu);
  const TableTile tile = logits.tile;
  const Matrix<float> weights = compute(cpu, logits, scratch);
  split(cpu, logits.rows, tile.rows, [&](Part part) {
    for (Index row = part.begin; row < part.end; ++row) {
      const Softmax was = before.softmax ? before.softmax[row]
                                         : Softmax{std::numeric_limits<float>::lowest(), 0, 0};
      float* values = weights.row(row);
      const Index target = logits.targets[row] - tile.first;
      const bool here = tile.holds(logits.targets[row]);
      const float chosen = here ? values[target] : was.chosen;
      const float most = std::max(was.most, simd.maximum(values, tile.rows));
      const float fading = std::exp(was.most - most);
      after.softmax[row] = {
          most, was.sum * fading + simd.exponentiate(values, most, values, tile.rows), chosen};
      if (!after.vectors) continue;
      float* vectors = after.vectors + 2 * row * tile.width;
      carry_vectors(simd, before.vectors ? before.vectors + 2 * row * tile.width : nullptr, fading,
                    vectors, tile.width);
      if (here)
        decode(logits.table, target * tile.width, std::span(vectors + tile.width, tile.width));
    }
  });
  if (after.vectors)
    matmul(cpu, weights.view(), {logits.table, false},
           {after.vectors, logits.rows, tile.width, 2 * tile.width}, {.add = true}, scratch);
}

void tiled_scores(Index rows, const std::int32_t* targets, const Softmax* softmax, Score* scores) {
  for (Index row = 0; row < rows; ++row) {
    const Softmax& whole = softmax[row];
    scores[row] = targets[row] == ignored_target
                      ? Score{0, 0}
                      : Score{whole.loss(), whole.chosen == whole.most ? 1.0F : 0.0F};
  }
}

void tiled_input_gradient(const Cpu& cpu, Index rows, Index width, const std::int32_t* targets,
                          Running<const Softmax, const float> whole, float* dx) {
  const simd::Summation<float>& sum = routines(cpu).float_summation;
  split(cpu, rows, width, [&](Part part) {
    for (Index row = part.begin; row < part.end; ++row) {
      const float* vectors = whole.vectors + 2 * row * width;
      if (targets[row] == ignored_target) {
        std::fill_n(dx + row * width, width, 0.0F);
      } else {
        sum.start(vectors, 1 / whole.softmax[row].sum, dx + row * width, width);
        sum.add(vectors + width, -1, dx + row * width, width);
      }
    }
  });
}

void tile_gradient(const Cpu& cpu, const Logits& logits, const Softmax* whole, Sum table,
                   Scratch scratch) {
  const simd::Table& simd = routines(cpu);
  const TableTile tile = logits.tile;
  const Matrix<float> dlogits = compute(cpu, logits, scratch);
  split(cpu, logits.rows, tile.rows, [&](Part part) {
    for (Index row = part.begin; row < part.end; ++row) {
      float* values = dlogits.row(row);
      const Index target = logits.targets[row];
      if (target == ignored_target) {
        std::fill_n(values, tile.rows, 0.0F);
        continue;
      }
      simd.exponentiate(values, whole[row].most, values, tile.rows);
      simd.float_summation.start(values, 1 / whole[row].sum, values, tile.rows);
      if (tile.holds(target)) values[target - tile.first] -= 1;
    }
  });
  matmul(cpu, dlogits.view().transposed(), x_of(logits),
         {table.data, tile.rows, tile.width, tile.width}, {.add = table.add}, scratch);
}

Bytes tile_scratch(const Cpu& cpu, Index rows, TableTile tile) {
  return Scratch::bytes_for(checked_multiply(rows, tile.rows)) +
         std::max({matmul_scratch(cpu, rows, tile.rows, tile.width),
                   matmul_scratch(cpu, rows, tile.width, tile.rows),
                   matmul_scratch(cpu, tile.rows, tile.width, rows, true)});
}

Bytes tile_thread_scratch(const Cpu& cpu, Index rows, TableTile tile, DType dtype) {
  return std::max(matmul_thread_scratch(cpu, tile.rows, tile.width, dtype),
                  matmul_thread_scratch(cpu, tile.width, std::max(tile.rows, rows), dtype));
}

}  // namespace snug::kernels
