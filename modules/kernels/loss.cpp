module;
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "simd/table.hpp"

module snug.kernels;

import :routines;

namespace snug::kernels {

void cross_entropy(const Cpu& cpu, Index rows, Index width, const float* x,
                   const std::int32_t* targets, Score* scores) {
  const simd::Table& simd = routines(cpu);
  split(cpu, rows, width, [&](Part part) {
    for (Index row = part.begin; row < part.end; ++row) {
      scores[row] = {0, 0};
      if (targets[row] == ignored_target) continue;
      const float* logits = x + row * width;
      const float* chosen = logits + targets[row];
      const float most = simd.maximum(logits, width);
      // Of equal maxima, the first is the prediction.
      const bool hit = *chosen == most && std::find(logits, chosen, most) == chosen;
      scores[row] = {std::log(simd.sum_exp(logits, most, width)) + (most - *chosen),
                     hit ? 1.0F : 0.0F};
    }
  });
}

void cross_entropy_gradient(const Cpu& cpu, Index rows, Index width, const float* x,
                            const std::int32_t* targets, float* dx) {
  split(cpu, rows, width, [&](Part part) {
    for (Index row = part.begin; row < part.end; ++row) {
      float* out = dx + row * width;
      if (targets[row] == ignored_target) {
        std::fill_n(out, width, 0.0F);
      } else {
        routines(cpu).softmax(x + row * width, out, width);
        out[targets[row]] -= 1;
      }
    }
  });
}

void discrepancy(const Cpu& cpu, Discrepancy kind, Index rows, Index width, const float* x,
                 const float* targets, Score* scores, const float* factors) {
  split(cpu, rows, width, [&](Part part) {
    for (Index row = part.begin; row < part.end; ++row) {
      const float* values = x + row * width;
      const float* wanted = targets + row * width;
      if (factors) {
        scores[row] = {};
        for (Index i = 0; i < width; ++i) {
          const float error = (values[i] - wanted[i]) / factors[i];
          scores[row].loss += error * error;
        }
        continue;
      }
      if (kind == Discrepancy::SquaredError) {
        scores[row] = {routines(cpu).squared_error(values, wanted, width), 0};
        continue;
      }
      Index hits = 0;
      for (Index i = 0; i < width; ++i) hits += (values[i] > 0) == (wanted[i] > 0.5F) ? 1 : 0;
      scores[row] = {routines(cpu).logistic_loss(values, wanted, width), static_cast<float>(hits)};
    }
  });
}

void discrepancy_gradient(const Cpu& cpu, Discrepancy kind, Index n, const float* x,
                          const float* targets, float* dx) {
  const auto routine = kind == Discrepancy::SquaredError ? routines(cpu).squared_error_gradient
                                                         : routines(cpu).logistic_loss_gradient;
  split(cpu, n, 1, [&](Part part) {
    routine(x + part.begin, targets + part.begin, dx + part.begin, part.size());
  });
}

}  // namespace snug::kernels
