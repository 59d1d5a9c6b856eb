// Sums of a host's own arrays. T is float or double.
module;
#include <span>

export module snug.kernels:summation;

import snug.core;

export namespace snug::kernels {

/// An array in any layout. Strides count elements, and may be zero or negative.
template <class T>
struct Strided {
  const T* data;
  std::span<const Index> shape;
  std::span<const Index> strides;
};

/// Several sums, row-major and end to end.
template <class T>
struct RunningSums {
  std::span<T> values;
  T* errors;  ///< what rounding has left out of each value; null not to compensate
  bool add;   ///< false for the first term, when neither holds anything yet
};

/// Adds `weight` times each array to its sum. The result depends on neither layouts nor threads.
template <class T>
void add_weighted(const Cpu& cpu, std::span<const Strided<T>> arrays, T weight,
                  RunningSums<T> sums);

template <class T>
void divide(const Cpu& cpu, std::span<T> values, T divisor);

template <class T>
double squared_norm(const Cpu& cpu, std::span<const T> values);

}  // namespace snug::kernels
