module;
#include <oneapi/dnnl/dnnl.h>

#include <vector>
#include <xsimd/xsimd.hpp>

#include "simd/table.hpp"

module snug.kernels;

namespace snug::kernels {

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas{Isa::Baseline};
  const auto has = xsimd::available_architectures();
  if (has.fma3_avx2 != 0) isas.push_back(Isa::Avx2);
  // Every processor with these also has AVX-512 VL, which xsimd does not report.
  if (has.avx512bw != 0 && has.avx512dq != 0 && has.avx512cd != 0) isas.push_back(Isa::Avx512);
  return isas;
}

// oneDNN also asks Linux for leave to use AMX, and offers it only if that is given.
Arithmetic best_bf16() {
  const auto has = [best = dnnl_get_effective_cpu_isa()](dnnl_cpu_isa_t isa) {
    return (best & isa) == isa;
  };
  if (supported_isas().back() != Isa::Avx512 || !has(dnnl_cpu_isa_avx512_core_bf16))
    return Arithmetic::Bf16Widened;
  return has(dnnl_cpu_isa_avx512_core_amx) ? Arithmetic::Bf16Amx : Arithmetic::Bf16Avx512;
}

const simd::Multiplier& multiplier_of(const Cpu& cpu) {
#ifdef __x86_64__
  if (cpu.arithmetic == Arithmetic::Bf16Amx) return simd::amx_bf16;
  if (cpu.arithmetic == Arithmetic::Bf16Avx512) return simd::avx512_bf16;
#endif
  if (cpu.multiplies_pairs()) return simd::emulated_bf16;
  return cpu.is_bf16() ? routines(cpu).rounding : routines(cpu).exact;
}

const simd::Table& routines([[maybe_unused]] const Cpu& cpu) {
#ifdef __x86_64__
  if (cpu.isa == Isa::Avx512) return simd::avx512;
  if (cpu.isa == Isa::Avx2) return simd::avx2;
#endif
  return simd::baseline;
}

}  // namespace snug::kernels
