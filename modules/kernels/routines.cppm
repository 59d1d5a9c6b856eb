export module snug.kernels:routines;

import snug.core;

extern "C++" {
namespace snug::simd {
struct Table;  // in "simd/table.hpp"
}
}

export namespace snug::kernels {

/// The vector routines for the Cpu's instruction set.
const simd::Table& routines(const Cpu& cpu);

}  // namespace snug::kernels
