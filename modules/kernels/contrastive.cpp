// A few anchors are scored at a time, so the memory grows with the batch and not with its square.
module;
#include <algorithm>
#include <cstddef>
#include <initializer_list>

#include "simd/table.hpp"

module snug.kernels;

namespace snug::kernels {
namespace {

constexpr float cosine_scale = 20;
constexpr Index block_anchors = 96;

Cpu in_float32(const Cpu& cpu) { return {cpu.threads, cpu.isa}; }

/// That text of each row.
Matrix column_of(const Contrast& batch, const float* vectors, Index text) {
  return Matrix::of(vectors ? vectors + text * batch.width : nullptr, batch.rows, batch.width,
                    batch.texts * batch.width);
}

Matrix scores_in(const float* space, const Contrast& batch, Index anchors) {
  const Index candidates = batch.rows * (batch.texts - 1);
  return Matrix::of(space, anchors, candidates, candidates);
}

/// The most of each that one of the three products takes.
MatmulNeeds product_needs(const Cpu& cpu, const Contrast& batch) {
  const Matrix all = column_of(batch, nullptr, 0);
  const Matrix anchors = all.row_range(0, block_anchors);
  const Matrix scores = scores_in(nullptr, batch, block_anchors).column_range(0, batch.rows);
  MatmulNeeds most{};
  for (const MatmulNeeds needs : {matmul_needs(cpu, anchors, all.transposed(), DType::F32),
                                  matmul_needs(cpu, scores, all, DType::F32),
                                  matmul_needs(cpu, scores.transposed(), anchors, DType::F32)}) {
    most.scratch = std::max(most.scratch, align_up(needs.scratch));
    most.thread_scratch = std::max(most.thread_scratch, align_up(needs.thread_scratch));
  }
  return most;
}

/// Turns one anchor's cosines into their gradient.
void score(const simd::Table& simd, float* cosines, Index count, Index own, ContrastScore& total) {
  simd.float_summation.start(cosines, cosine_scale, cosines, count);
  const float logit = cosines[own];
  total.hits += std::max_element(cosines, cosines + count) == cosines + own ? 1 : 0;
  total.loss += simd.softmax(cosines, cosines, count) - logit;
  cosines[own] -= 1;
  simd.float_summation.start(cosines, cosine_scale, cosines, count);
}

}  // namespace

ContrastScore contrastive_loss(const Cpu& cpu, const Contrast& batch, const float* vectors,
                               float* gradients, Scratch scratch) {
  const Cpu exact = in_float32(cpu);
  const MatmulNeeds needs = product_needs(exact, batch);
  float* space = scratch.floats(block_anchors * batch.rows * (batch.texts - 1));
  std::byte* threads = scratch.take(cpu.threads * needs.thread_scratch).data();
  const Scratch products(scratch.take(needs.scratch), threads, needs.thread_scratch);

  ContrastScore total;
  for (Index first = 0; first < batch.rows; first += block_anchors) {
    const Index count = std::min(block_anchors, batch.rows - first);
    const Matrix anchors = column_of(batch, vectors, 0).row_range(first, count);
    const Matrix scores = scores_in(space, batch, count);
    const auto against = [&](Index text) {
      return scores.column_range((text - 1) * batch.rows, batch.rows);
    };
    for (Index text = 1; text < batch.texts; ++text)
      matmul(exact, anchors, column_of(batch, vectors, text).transposed(), against(text), {},
             products);
    for (Index row = 0; row < count; ++row)
      score(routines(cpu), scores.row(row), scores.columns, first + row, total);
    for (Index text = 1; gradients && text < batch.texts; ++text) {
      matmul(exact, against(text), column_of(batch, vectors, text),
             column_of(batch, gradients, 0).row_range(first, count), {.add = text > 1}, products);
      matmul(exact, against(text).transposed(), anchors, column_of(batch, gradients, text),
             {.add = first > 0}, products);
    }
  }
  return total;
}

Bytes contrastive_scratch(const Cpu& cpu, const Contrast& batch) {
  const MatmulNeeds needs = product_needs(in_float32(cpu), batch);
  return Scratch::bytes_for(block_anchors * batch.rows * (batch.texts - 1)) +
         cpu.threads * needs.thread_scratch + needs.scratch;
}

}  // namespace snug::kernels
