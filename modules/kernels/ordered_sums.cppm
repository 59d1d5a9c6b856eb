// Sums whose terms are added in one order, whatever the threads, and however many calls add them.
module;
#include <algorithm>
#include <span>

export module snug.kernels:ordered_sums;

import snug.core;
import :matrix;
import :memory;
import :threads;

export namespace snug::kernels {

/// Adds one row of x after another, of which there is at least one. They are contiguous, and
/// threads share the columns.
void add_rows(const Cpu& cpu, const Matrix& x, Sum sum);

/// Terms that take work to compute, so that threads share them and not the columns.
struct Terms {
  Index count;
  Index width;  ///< of a term, in floats
  Index work;   ///< for a term, as `split` counts it

  Index stride() const;
  /// How many wait in scratch to be added.
  Index at_once(const Cpu& cpu) const;
  Bytes scratch_bytes(const Cpu& cpu) const;
};

/// Has `write(term, float* to, int thread)` write each term, and adds them in order. A term has an
/// equal part for each of the `sums`.
template <class Write>
void add_terms(const Cpu& cpu, const Terms& terms, std::span<const Sum> sums, Scratch scratch,
               const Write& write) {
  const Index at_once = terms.at_once(cpu);
  const Index stride = terms.stride();
  const Index width = terms.width / std::ssize(sums);
  float* waiting = scratch.floats(at_once * stride);
  const auto add = [&](const Cpu& by, const float* rows, Index count, bool has_sums) {
    for (Index i = 0; i < std::ssize(sums); ++i)
      add_rows(by, Matrix::of(rows + i * width, count, width, stride),
               {sums[i].data, sums[i].add || has_sums});
  };
  for (Index first = 0; first < terms.count; first += at_once) {
    const Index count = std::min(at_once, terms.count - first);
    Index added = 0;
    split(cpu, count, terms.work, [&](Part part) {
      // The first thread's terms are next in order, so they need not wait.
      for (Index i = part.begin; i < part.end; ++i) {
        write(first + i, waiting + (part.index == 0 ? 0 : i * stride), part.index);
        if (part.index == 0) add({1, cpu.isa}, waiting, 1, first + i > 0);
      }
      if (part.index == 0) added = part.end;
    });
    if (added < count) add(cpu, waiting + added * stride, count - added, true);
  }
}

/// Adds the squares to `start`, in blocks of 4,096. So an array may be cut at multiples of that,
/// with each call's result as the start of the next.
double sum_squares(const Cpu& cpu, const float* x, Index n, Scratch scratch, double start = 0);
Bytes sum_squares_scratch(const Cpu& cpu);

}  // namespace snug::kernels

namespace snug::kernels {

/// The blocks whose sums may wait at once.
inline constexpr Index waiting_blocks = 512;

/// Adds `sum_of(first, count)` to `sum` for each block of `n` elements, in order.
template <class SumOf>
double add_blocks(const Cpu& cpu, Index n, Index block, double sum, double* waiting,
                  const SumOf& sum_of) {
  for (Index first = 0; first < n; first += waiting_blocks * block) {
    const Index count = std::min(waiting_blocks, divide_up(n - first, block));
    split(cpu, count, block, [&](Part part) {
      for (Index i = part.begin, at = first + i * block; i < part.end; ++i, at += block)
        waiting[i] = sum_of(at, std::min(block, n - at));
    });
    for (Index i = 0; i < count; ++i) sum += waiting[i];
  }
  return sum;
}

}  // namespace snug::kernels
