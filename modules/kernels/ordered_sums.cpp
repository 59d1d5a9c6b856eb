module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "simd/table.hpp"

module snug.kernels;

namespace snug::kernels {

void add_rows(const Cpu& cpu, const Matrix& x, Sum sum) {
  constexpr Index line = simd::widest_vector;
  const Pointwise add = routines(cpu).add;
  split(cpu, divide_up(x.columns, line), line * x.rows, [&](Part part) {
    // The sums grow here, so that no two threads keep writing next to each other.
    alignas(tensor_alignment) std::array<float, run_floats> sums;
    alignas(tensor_alignment) std::array<float, run_floats> buffer;
    const FloatRuns rows(cpu, x.data, x.dtype, buffer.data());
    const Index end = std::min(part.end * line, x.columns);
    for (Index first = part.begin * line; first < end; first += run_floats) {
      const Index count = std::min(run_floats, end - first);
      if (!sum.add) std::fill_n(sums.data(), count, 0.0F);
      const float* so_far = sum.add ? sum.data + first : sums.data();
      for (Index row = 0; row < x.rows; ++row, so_far = sums.data())
        add(so_far, rows.read(row * x.row_stride + first, count),
            row + 1 < x.rows ? sums.data() : sum.data + first, count);
    }
  });
}

Index Terms::stride() const { return align_up(width, simd::widest_vector); }

Index Terms::at_once(const Cpu& cpu) const {
  // In a single round, each thread has the samples that the ops before left in its cache.
  constexpr Index thread_floats = 32 * float_grain;
  return std::min(count, cpu.threads * std::max<Index>(thread_floats / stride(), 1));
}

Bytes Terms::scratch_bytes(const Cpu& cpu) const {
  return Scratch::bytes_for(checked_multiply(at_once(cpu), stride()));
}

double sum_squares(const Cpu& cpu, const float* x, Index n, Scratch scratch, double start) {
  constexpr Index block = 4096;  // as many as a float can sum without losing much
  auto* waiting = reinterpret_cast<double*>(scratch.take(sum_squares_scratch(cpu)).data());
  return add_blocks(cpu, n, block, start, waiting, [&](Index first, Index count) {
    return routines(cpu).dot(x + first, x + first, count);
  });
}

Bytes sum_squares_scratch(const Cpu& /*cpu*/) { return waiting_blocks * Bytes{sizeof(double)}; }

}  // namespace snug::kernels
