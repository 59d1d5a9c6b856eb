module;
#include <cstdint>

export module snug.core:cpu;

export namespace snug {

/// Baseline is what the compiler assumes unasked: SSE2 on x86-64, NEON on 64-bit Arm.
enum class Isa : std::uint8_t { Baseline, Avx2, Avx512 };

/// How matrix products multiply. All of them add in float32.
enum class Arithmetic : std::uint8_t {
  Float32,
  Float32Unpacked,  ///< for generation, whose few rows do not repay packing a weight
  Bf16Widened,      ///< rounds the factors to bf16, and multiplies them as float32
  Bf16Emulated,     ///< for tests: the same bits as the next, slowly, on any processor
  Bf16Avx512,
  Bf16Amx,
};

constexpr bool is_bf16(Arithmetic arithmetic) { return arithmetic >= Arithmetic::Bf16Widened; }

/// The threads change no bit of a kernel's result. The other two do.
struct Cpu {
  int threads = 1;
  Isa isa = Isa::Baseline;
  Arithmetic arithmetic = Arithmetic::Float32;

  bool is_bf16() const { return snug::is_bf16(arithmetic); }
  /// Whether products take their factors as pairs of bf16.
  bool multiplies_pairs() const { return arithmetic > Arithmetic::Bf16Widened; }
};

}  // namespace snug
