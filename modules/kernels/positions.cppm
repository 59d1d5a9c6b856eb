module;
#include <span>

export module snug.kernels:positions;

import snug.core;

// How a transformer tells where a token stands. The output may have the address of the input.
export namespace snug::kernels {

/// Sequences of `length` vectors each, one after another, whose positions start at `first`.
struct Sequences {
  Index vectors;
  Index width;
  Index length;
  Index first = 0;

  Index position_of(Index vector) const { return first + vector % length; }
};

/// Adds to each vector the table's row for its position.
void add_positions(const Cpu& cpu, Sequences shape, const float* x, const TensorView& table,
                   float* y);

/// Rotary position embedding. In each of a vector's first `heads` heads, elements i and i + n turn
/// as one point through position x frequencies[i], where n is the number of frequencies.
/// `backwards` undoes that, which is its gradient.
void rotate(const Cpu& cpu, Sequences shape, Index heads, std::span<const float> frequencies,
            bool backwards, const float* x, float* y);

}  // namespace snug::kernels
