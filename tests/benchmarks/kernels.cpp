// The kernels on the shapes of the workloads, beside the libraries and the processor's peak.
#include <benchmark/benchmark.h>
#include <cblas.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <span>
#include <string>

#include "simd/table.hpp"

import snug.kernels;
import snug.os;

namespace snug::kernels {
namespace {

using benchmark::State;

Cpu machine() { return {default_threads(), supported_isas().back()}; }

/// Random operands and scratch, in an arena as in a run.
class Operands {
 public:
  float* random(Index count) {
    float* values = rest_.floats(count);
    for (Index i = 0; i < count; ++i) values[i] = RandomKey(count).fork(i).uniform() - 0.5F;
    return values;
  }
  Matrix matrix(Index rows, Index columns, DType dtype = DType::F32) {
    float* values = random(rows * columns);
    const Matrix made{rest_.take(bytes_of(dtype, rows * columns)).data(), dtype, rows, columns,
                      columns};
    convert(machine(), Matrix::of(values, rows, columns, columns), made);
    return made;
  }
  Scratch scratch() const { return rest_; }

 private:
  static Scratch space() {
    constexpr Bytes per_thread = 24 * mib;
    static const Arena arena((96 + 16 * machine().threads) * mib);
    static const Arena thread_scratch(per_thread * machine().threads);
    return Scratch(arena.bytes(), thread_scratch.bytes().data(), per_thread);
  }

  Scratch rest_ = space();
};

template <class Kernel>
void measure(State& state, const char* unit, Index work, const Kernel& kernel) {
  while (state.KeepRunning()) kernel();
  state.counters[unit] = {static_cast<double>(work), benchmark::Counter::kIsIterationInvariantRate};
}

void peak(State& state) {
  constexpr Index rounds = 1'000'000;
  measure(state, "flops", multiply_add(machine(), rounds), [] { multiply_add(machine(), rounds); });
}

/// One of the three products of a linear layer.
struct LinearProduct {
  Matrix a;
  Matrix b;
  Matrix c;

  LinearProduct(const State& state, Operands& operands, DType activations = DType::F32) {
    const Matrix x = operands.matrix(state.range(0), state.range(1), activations);
    const Matrix y = operands.matrix(state.range(0), state.range(2), activations);
    const Matrix weight = operands.matrix(state.range(2), state.range(1));
    const auto product = static_cast<std::size_t>(state.range(3));
    a = std::array{x, y, y.transposed()}.at(product);
    b = std::array{weight.transposed(), weight, x}.at(product);
    c = std::array{y, x, weight}.at(product);
  }

  Index flops() const { return 2 * c.rows * c.columns * a.columns; }
};

void linear_snug(State& state) {
  Operands operands;
  const LinearProduct of(state, operands);
  measure(state, "flops", of.flops(),
          [&] { matmul(machine(), of.a, of.b, of.c, {}, operands.scratch()); });
}

/// As in training: the activations are BF16, and the weight and its gradient are F32.
void linear_bf16(State& state) {
  Cpu cpu = machine();
  cpu.arithmetic = best_bf16();
  Operands operands;
  const LinearProduct of(state, operands, DType::BF16);
  measure(state, "flops", of.flops(),
          [&] { matmul(cpu, of.a, of.b, of.c, {}, operands.scratch()); });
}

/// oneDNN takes no F32 weight, so it is given a BF16 one, and is spared the conversion.
void linear_onednn(State& state) {
  if (best_bf16() == Arithmetic::Bf16Widened) {
    state.SkipWithMessage("no bf16 instructions");
    return;
  }
  Operands operands;
  LinearProduct of(state, operands, DType::BF16);
  if (of.b.dtype == DType::F32) {
    of.b.data = operands.matrix(of.b.rows, of.b.columns, DType::BF16).data;
    of.b.dtype = DType::BF16;
  }
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const auto memory = [&](const Matrix& matrix) {
    using enum dnnl::memory::data_type;
    const dnnl::memory::desc layout({matrix.rows, matrix.columns},
                                    matrix.dtype == DType::F32 ? f32 : bf16,
                                    dnnl::memory::dims{matrix.row_stride, matrix.column_stride});
    return dnnl::memory(layout, engine, matrix.data);
  };
  const dnnl::memory a = memory(of.a);
  const dnnl::memory b = memory(of.b);
  const dnnl::memory c = memory(of.c);
  const dnnl::matmul product({engine, a.get_desc(), b.get_desc(), c.get_desc()});
  const dnnl::stream stream(engine);
  measure(state, "flops", of.flops(), [&] {
    product.execute(stream, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}});
  });
}

void linear_openblas(State& state) {
  Operands operands;
  const LinearProduct of(state, operands);
  const auto order = [](auto matrix) {
    return matrix.column_stride == 1 ? CblasNoTrans : CblasTrans;
  };
  const auto narrow = [](Index size) { return static_cast<blasint>(size); };
  const auto stride = [&](auto matrix) { return narrow(matrix.row_stride * matrix.column_stride); };
  measure(state, "flops", of.flops(), [&] {
    cblas_sgemm(CblasRowMajor, order(of.a), order(of.b), narrow(of.c.rows), narrow(of.c.columns),
                narrow(of.a.columns), 1, of.a.row(0), stride(of.a), of.b.row(0), stride(of.b), 0,
                of.c.row(0), stride(of.c));
  });
}

void linear_shapes(benchmark::Benchmark* run) {
  run->ArgNames({"rows", "in", "out", "product"})->UseRealTime();
  constexpr std::array<std::array<Index, 3>, 7> shapes{{{1024, 512, 512},
                                                        {512, 256, 768},
                                                        {512, 1024, 256},
                                                        {1024, 768, 3072},
                                                        {1024, 768, 8},
                                                        {32, 512, 512},
                                                        {1, 768, 3072}}};
  for (const auto [rows, in, out] : shapes)
    for (Index product = 0; product < 3; ++product) run->Args({rows, in, out, product});
}

/// Counts the operations of the direct sum, whichever way it is done.
template <auto Make>
void convolution(State& state) {
  constexpr Index samples = 16;
  const Index side = state.range(0);
  const Index channels = state.range(1);
  const auto product = static_cast<Convolution::Product>(state.range(2));
  const ConvolutionShape shape{{side, side, channels, {3, 1, 1}, {3, 1, 1}}, channels, 1, false};
  const auto kernel = Make(machine(), shape, product);
  Operands operands;
  const float* x = operands.random(samples * shape.out_size());
  float* y = operands.random(samples * shape.out_size());
  float* weight = operands.random(shape.weight_size());
  measure(state, "flops", samples * shape.direct_flops(), [&] {
    if (product == Convolution::Product::WeightGradient)
      kernel->learn(samples, x, y, {weight, false}, operands.scratch());
    else
      kernel->apply(samples, x, weight, nullptr, y, {}, operands.scratch());
  });
}

void convolution_shapes(benchmark::Benchmark* run) {
  run->ArgNames({"side", "channels", "product"})->UseRealTime();
  constexpr std::array<std::array<Index, 2>, 7> shapes{
      {{28, 8}, {28, 16}, {14, 32}, {7, 64}, {28, 128}, {14, 256}, {7, 512}}};
  for (const auto [side, channels] : shapes)
    for (Index product = 0; product < 3; ++product) run->Args({side, channels, product});
}

/// Counts the unmasked half of two products forward, and of five backward.
void attention(State& state) {
  const Attention shape{.length = state.range(0), .heads = 8, .head_width = 64, .scale = 0.125F};
  const bool backward = state.range(1) != 0;
  const Dropout none{0, RandomKey(0), 0};
  Operands operands;
  const Matrix qkv = operands.matrix(shape.length, shape.packed_width());
  const Matrix dqkv = operands.matrix(shape.length, shape.packed_width());
  const Matrix y = operands.matrix(shape.length, shape.width());
  float* log_sums = operands.random(shape.length * shape.heads);
  measure(state, "flops", (backward ? 5 : 2) * shape.length * shape.length * shape.width(), [&] {
    if (backward)
      attention_gradient(machine(), shape, none, {qkv, y, log_sums, y}, dqkv, operands.scratch());
    else
      attend(machine(), shape, none, qkv, y, log_sums, operands.scratch());
  });
}

constexpr Index elements = 1 << 19;

void activate(State& state) {
  const Pointwise function = activation(machine(), static_cast<Activation>(state.range(0))).forward;
  Operands operands;
  const TensorView x{operands.matrix(1, elements).data, {elements}};
  const TensorView y{operands.matrix(1, elements).data, {elements}};
  measure(state, "elements", elements, [&] { map(machine(), function, x, x, y); });
}

void normalize(State& state) {
  constexpr Index width = 256;
  Operands operands;
  const float* x = operands.random(elements);
  float* y = operands.random(elements);
  const float* weight = operands.random(width);
  const float* bias = operands.random(width);
  const auto rows = [&](Part part) {
    const Index at = part.begin * width;
    routines(machine()).layer_norm({x + at, part.size(), width}, {weight, 0, 1e-5F}, bias, y + at);
  };
  measure(state, "elements", elements, [&] { split(machine(), elements / width, width, rows); });
}

BENCHMARK(peak)->UseRealTime();
BENCHMARK(linear_snug)->Apply(linear_shapes);
BENCHMARK(linear_bf16)->Apply(linear_shapes);
BENCHMARK(linear_onednn)->Apply(linear_shapes);
BENCHMARK(linear_openblas)->Apply(linear_shapes);
BENCHMARK(convolution<winograd_convolution>)
    ->Name("convolution_winograd")
    ->Apply(convolution_shapes);
BENCHMARK(convolution<direct_convolution>)->Name("convolution_onednn")->Apply(convolution_shapes);
BENCHMARK(attention)
    ->ArgNames({"length", "backward"})
    ->ArgsProduct({{256, 1024}, {0, 1}})
    ->UseRealTime();
BENCHMARK(activate)
    ->ArgName("kind")
    ->DenseRange(0, static_cast<int>(Activation::Sigmoid))
    ->UseRealTime();
BENCHMARK(normalize)->UseRealTime();

}  // namespace
}  // namespace snug::kernels
