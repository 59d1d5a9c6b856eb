module;
#include <cstdint>

export module snug.kernels:elementwise;

import snug.core;
import :memory;
import :routines;

// An output may have the address of an input, unless a comment says otherwise.
export namespace snug::kernels {

enum class Activation : std::uint8_t { Relu, Gelu, GeluTanh, Silu, Tanh, Sigmoid };

/// The routines for the Cpu's instruction set.
const simd::Activation& activation(const Cpu& cpu, Activation kind);

void map(const Cpu& cpu, Pointwise function, const TensorView& a, const TensorView& b,
         const TensorView& y, const Epilogue& epilogue = {});
void accumulate(const Cpu& cpu, const float* x, Sum sum, Index n);
void clear(const Cpu& cpu, float* x, Index n);

/// A sample's mask depends on the key and on its place in the batch, and not on the micro-batch.
struct Dropout {
  float probability;
  RandomKey key;
  Index first_place;
  Index place_step = 1;
  const Index* shifts = nullptr;  ///< from each sample to its place, if they were sorted

  RandomKey key_of(Index sample) const {
    return key.fork(first_place + (sample + (shifts ? shifts[sample] : 0)) * place_step);
  }
};

}  // namespace snug::kernels
