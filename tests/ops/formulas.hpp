// The activations, in double precision.
#pragma once

#include <cmath>
#include <numbers>

namespace snug::exact {

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
inline double silu(double x) { return x * sigmoid(x); }
inline double tanh(double x) { return std::tanh(x); }
inline double gelu(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }
inline double gelu_tanh(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

}  // namespace snug::exact
