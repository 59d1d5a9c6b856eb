export module snug.kernels:routines;

import snug.core;

extern "C++" {
namespace snug::simd {
struct Table;  // all in "simd/table.hpp"
struct Multiplier;
struct Activation;
}  // namespace snug::simd
}

export namespace snug::kernels {

/// The vector routines for the Cpu's instruction set.
const simd::Table& routines(const Cpu& cpu);
/// Those of a product, for its arithmetic.
const simd::Multiplier& multiplier_of(const Cpu& cpu);

}  // namespace snug::kernels
