module;
#include <vector>
#include <xsimd/xsimd.hpp>

#include "simd/table.hpp"

module snug.kernels;

namespace snug::kernels {

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas{Isa::Baseline};
  const auto has = xsimd::available_architectures();
  if (has.fma3_avx2 != 0) isas.push_back(Isa::Avx2);
  if (has.avx512bw != 0 && has.avx512dq != 0 && has.avx512cd != 0) isas.push_back(Isa::Avx512);
  return isas;
}

const simd::Table& routines([[maybe_unused]] const Cpu& cpu) {
#ifdef __x86_64__
  if (cpu.isa == Isa::Avx512) return simd::avx512;
  if (cpu.isa == Isa::Avx2) return simd::avx2;
#endif
  return simd::baseline;
}

}  // namespace snug::kernels
