module;
#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <span>
#include <type_traits>

#include "simd/table.hpp"

module snug.kernels;

namespace snug::kernels {
namespace {

/// Elements that stay in the first-level cache, and few enough to sum in their own precision.
constexpr Index block = 1024;

template <class T>
const simd::Summation<T>& summation(const Cpu& cpu) {
  if constexpr (std::is_same_v<T, float>)
    return routines(cpu).float_summation;
  else
    return routines(cpu).double_summation;
}

/// An array as rows of evenly spaced elements, each row spanning as many last axes as it can.
template <class T>
class EvenRows {
 public:
  explicit EvenRows(const Strided<T>& array) : array_(array), outer_axes_(std::ssize(array.shape)) {
    for (; outer_axes_ > 0; --outer_axes_) {
      const Index extent = array.shape[outer_axes_ - 1];
      const Index stride = array.strides[outer_axes_ - 1];
      if (extent == 1) continue;
      if (width_ == 1) step_ = stride;
      if (stride != step_ * width_) break;
      width_ *= extent;
    }
  }

  /// Calls `body(position, elements, count)` for dense pieces of the row-major range [begin, end).
  template <class Body>
  void for_pieces(Index begin, Index end, const Body& body) const {
    std::array<T, block> gathered;
    for (Index at = begin, count = 0; at < end; at += count) {
      const Index column = at % width_;
      const T* first = row(at / width_) + column * step_;
      count = std::min(width_ - column, end - at);
      if (step_ != 1) {
        count = std::min(count, block);
        for (Index i = 0; i < count; ++i) gathered[i] = first[i * step_];
        first = gathered.data();
      }
      body(at, first, count);
    }
  }

 private:
  const T* row(Index index) const {
    Index offset = 0;
    for (Index axis = outer_axes_ - 1; axis >= 0; --axis) {
      offset += index % array_.shape[axis] * array_.strides[axis];
      index /= array_.shape[axis];
    }
    return array_.data + offset;
  }

  Strided<T> array_;
  Index outer_axes_;
  Index width_ = 1;
  Index step_ = 1;
};

}  // namespace

template <class T>
void add_weighted(const Cpu& cpu, std::span<const Strided<T>> arrays, T weight,
                  RunningSums<T> sums) {
  const simd::Summation<T>& routine = summation<T>(cpu);
  const auto add_piece = [&](Index at, const T* x, Index n) {
    if (!sums.add) {
      routine.start(x, weight, &sums.values[at], n);
      if (sums.errors) std::fill_n(sums.errors + at, n, T{0});
    } else if (sums.errors) {
      routine.add_compensated(x, weight, &sums.values[at], sums.errors + at, n);
    } else {
      routine.add(x, weight, &sums.values[at], n);
    }
  };
  // The threads share out the whole list, so that many small arrays keep them all busy.
  split(cpu, std::ssize(sums.values), 1, [&](Part part) {
    Index start = 0;
    for (const Strided<T>& array : arrays) {
      const Index size =
          std::accumulate(array.shape.begin(), array.shape.end(), Index{1}, std::multiplies());
      EvenRows(array).for_pieces(
          std::max<Index>(part.begin - start, 0), std::min(part.end - start, size),
          [&](Index at, const T* x, Index n) { add_piece(start + at, x, n); });
      start += size;
    }
  });
}

template <class T>
void divide(const Cpu& cpu, std::span<T> values, T divisor) {
  split(cpu, std::ssize(values), 1, [&](Part part) {
    summation<T>(cpu).divide(values.data() + part.begin, divisor, part.size());
  });
}

template <class T>
double squared_norm(const Cpu& cpu, std::span<const T> values) {
  std::array<double, waiting_blocks> waiting;
  return add_blocks(cpu, std::ssize(values), block, 0, waiting.data(), [&](Index at, Index count) {
    return summation<T>(cpu).sum_squares(&values[at], count);
  });
}

template void add_weighted(const Cpu&, std::span<const Strided<float>>, float, RunningSums<float>);
template void add_weighted(const Cpu&, std::span<const Strided<double>>, double,
                           RunningSums<double>);
template void divide(const Cpu&, std::span<float>, float);
template void divide(const Cpu&, std::span<double>, double);
template double squared_norm(const Cpu&, std::span<const float>);
template double squared_norm(const Cpu&, std::span<const double>);

}  // namespace snug::kernels
