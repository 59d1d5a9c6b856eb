module;
#include <cstdint>

export module snug.kernels:elementwise;

import snug.core;
import :memory;

// An output may have the address of an input, unless a comment says otherwise.
export namespace snug::kernels {

enum class Activation : std::uint8_t { Relu, Gelu, GeluTanh, Silu, Tanh, Sigmoid };

/// Whether the gradient is a function of the output; if not, it is one of the input.
constexpr bool gradient_reads_output(Activation kind) {
  return kind == Activation::Relu || kind == Activation::Tanh || kind == Activation::Sigmoid;
}

/// The routines for the Cpu's instruction set.
Pointwise activation(const Cpu& cpu, Activation kind);
/// Of dy and the saved value.
Pointwise activation_gradient(const Cpu& cpu, Activation kind);
Pointwise addition(const Cpu& cpu);
Pointwise multiplication(const Cpu& cpu);

void map(const Cpu& cpu, Pointwise function, const float* a, const float* b, float* y, Index n,
         const Epilogue& epilogue = {});
void scale(const Cpu& cpu, const float* x, float factor, float* y, Index n);
void accumulate(const Cpu& cpu, const float* x, Sum sum, Index n);
void clear(const Cpu& cpu, float* x, Index n);

/// A sample's mask depends on the key and on its place in the batch, and not on the micro-batch.
struct Dropout {
  float probability;
  RandomKey key;
  Index first_place;
  Index place_step = 1;

  RandomKey key_of(Index sample) const { return key.fork(first_place + sample * place_step); }
};

void dropout(const Cpu& cpu, const Dropout& dropout, const float* x, float* y, Index samples,
             Index sample_size);

/// [samples, rows, columns] to [samples, columns, rows]; in place only if one of the two is 1.
void transpose(const Cpu& cpu, const float* x, float* y, Index samples, Index rows, Index columns);

/// Copies `rows` runs of `width` floats, whose starts are a stride apart. They must not overlap.
void copy_rows(const Cpu& cpu, const float* x, Index x_stride, float* y, Index y_stride, Index rows,
               Index width);

/// Sums the rows of a [rows, width] matrix.
void sum_rows(const Cpu& cpu, const float* x, Index rows, Index width, Sum sum, Scratch scratch);
Bytes sum_rows_scratch(const Cpu& cpu, Index width);

}  // namespace snug::kernels

namespace snug::kernels {

/// Adds up the first `parts` of equally spaced partial sums, in order.
void gather_sums(const Cpu& cpu, const float* partial, int parts, Index stride, Sum sum, Index n);

}  // namespace snug::kernels
