// The matrix product on random shapes, layouts, dtypes and threads, in every arithmetic, with just
// the scratch that it asks for.
#include <array>
#include <bit>
#include <functional>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "harness.hpp"

namespace snug {
namespace {

using kernels::Matrix;

/// Has a gap of NaN after each row or column.
struct Stored {
  std::vector<std::byte> bytes;
  Matrix shape;  ///< without data

  Stored(Index rows, Index columns, bool transposed, DType dtype, std::mt19937& random) {
    if (transposed) std::swap(rows, columns);
    const auto stride = static_cast<Index>(columns + random() % 3);
    bytes.assign(bytes_of(dtype, (rows - 1) * stride + columns), std::byte{0xFF});
    std::vector<float> values(columns);
    for (Index row = 0; row < rows; ++row) {
      std::ranges::generate(values,
                            [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
      traits_of(dtype).encode(values, bytes.data(), row * stride);
    }
    shape = {nullptr, dtype, rows, columns, stride};
    if (transposed) shape = shape.transposed();
  }

  Matrix matrix() const {
    Matrix view = shape;
    view.data = const_cast<std::byte*>(bytes.data());
    return view;
  }

  /// Row by row.
  Values values() const {
    std::vector<float> all(bytes.size() / size_of(shape.dtype));
    traits_of(shape.dtype).decode(bytes.data(), 0, all);
    Values dense;
    for (Index i = 0; i < shape.rows; ++i)
      for (Index j = 0; j < shape.columns; ++j)
        dense.push_back(all[i * shape.row_stride + j * shape.column_stride]);
    EXPECT_EQ(std::ranges::count_if(all, [](float x) { return !std::isnan(x); }),
              std::ssize(dense));
    return dense;
  }
};

Arena poisoned(Bytes size) {
  Arena arena(size);
  std::ranges::fill(arena.bytes(), std::byte{0xFF});
  return arena;
}

void multiply(const Cpu& cpu, const Matrix& a, const Matrix& b, const Matrix& c,
              const kernels::MatmulOptions& options) {
  const kernels::MatmulNeeds needs = kernels::matmul_needs(cpu, a, b, c.dtype);
  const Arena scratch = poisoned(needs.scratch);
  const Arena own = poisoned(cpu.threads * needs.thread_scratch);
  kernels::matmul(cpu, a, b, c, options,
                  kernels::Scratch(scratch.bytes(), own.bytes().data(), needs.thread_scratch));
}

struct Case {
  Stored a, b, start, bias;
  bool adds, biased;

  kernels::MatmulOptions options() const { return {adds, biased ? bias.matrix().row(0) : nullptr}; }

  Values run(const Cpu& cpu, kernels::PackedFactor packed = {}) const {
    const Stored c = start;  // NOLINT(performance-unnecessary-copy-initialization)
    kernels::MatmulOptions with = options();
    with.packed = packed;
    multiply(cpu, a.matrix(), b.matrix(), c.matrix(), with);
    return c.values();
  }

  /// In two calls, of which the first takes so much of the depth.
  Values run_cut(const Cpu& cpu, Index depth) const {
    const Stored c = start;  // NOLINT(performance-unnecessary-copy-initialization)
    const Index rest = a.shape.columns - depth;
    multiply(cpu, a.matrix().column_range(0, depth), b.matrix().row_range(0, depth), c.matrix(),
             options());
    multiply(cpu, a.matrix().column_range(depth, rest), b.matrix().row_range(depth, rest),
             c.matrix(), {.add = true});
    return c.values();
  }

  Values expected(DType factors) const {
    const Values left = stored_in(factors, a.values());
    const Values right = stored_in(factors, b.values());
    const Values biases = bias.values();
    const Index n = b.shape.columns;
    const Index depth = b.shape.rows;
    Values c = start.values();
    for (Index i = 0; i < a.shape.rows; ++i)
      for (Index j = 0; j < n; ++j) {
        double sum = (adds ? c[i * n + j] : 0) + (biased ? biases[j] : 0);
        for (Index k = 0; k < depth; ++k) sum += left[i * depth + k] * right[k * n + j];
        c[i * n + j] = sum;
      }
    return c;
  }
};

/// Each side in turn is long enough for several blocks, and some are whole tiles.
Case draw(int round, bool f32_activations) {
  std::mt19937 random(round);
  std::array<Index, 3> sides{};
  for (Index& side : sides) side = static_cast<Index>(1 + random() % (random() % 4 == 0 ? 7 : 70));
  sides.at(round % 3) += static_cast<Index>(random() % 2000);
  if (round % 4 == 0)
    for (Index& side : std::span(sides).subspan(round % 8 / 4)) side = align_up(side, 32);
  const auto [m, n, k] = sides;
  const auto joins = random() % 3;
  const auto dtype = [&](bool is_f32) { return is_f32 || random() % 2 ? DType::F32 : DType::BF16; };
  return {{m, k, !f32_activations && random() % 3 == 0, dtype(f32_activations), random},
          {k, n, random() % 2 == 0, dtype(false), random},
          {m, n, false, dtype(f32_activations || joins == 1), random},
          {1, n, false, DType::F32, random},
          joins == 1,
          joins == 2};
}

void expect_product(const Values& actual, const Values& expected, DType dtype) {
  if (dtype == DType::F32) {
    expect_close(actual, expected);
    return;
  }
  for (std::size_t i = 0; i < actual.size(); ++i)
    ASSERT_NEAR(actual[i], expected[i], 1e-4 + std::abs(expected[i]) / 256) << "at " << i;
}

void check(const Case& test, const Values& expected, Isa isa, Arithmetic arithmetic) {
  const Matrix a = test.a.matrix();
  SCOPED_TRACE(testing::Message() << a.rows << " x " << a.columns << " x " << test.b.shape.columns
                                  << " on " << static_cast<int>(isa) << " in "
                                  << static_cast<int>(arithmetic));
  const Values alone = test.run({1, isa, arithmetic});
  expect_product(alone, expected, test.start.shape.dtype);
  for (const int threads : {2, 3, 8})
    ASSERT_TRUE(test.run({threads, isa, arithmetic}) == alone) << threads;

  const Cpu cpu{3, isa, arithmetic};
  if (a.columns > 32 && test.start.shape.dtype == DType::F32 &&
      arithmetic != Arithmetic::Float32Unpacked) {
    EXPECT_TRUE(test.run_cut(cpu, align_up(a.columns / 3, 32)) == alone);
  }
  if (const Bytes bytes = kernels::matmul_needs(cpu, a, test.b.matrix(), DType::F32).packed) {
    const Arena packed = poisoned(bytes);
    EXPECT_TRUE(test.run(cpu, {packed.bytes().data(), false}) == alone);
    Case without_b = test;
    std::ranges::fill(without_b.b.bytes, std::byte{0xFF});
    EXPECT_TRUE(without_b.run(cpu, {packed.bytes().data(), true}) == alone);
  }
}

Stored one_row_at_a_time(const Case& test, const Cpu& cpu, Index rows) {
  Stored c = test.start;
  for (Index row = 0; row < rows; ++row)
    multiply(cpu, test.a.matrix().row_range(row, 1), test.b.matrix(), c.matrix().row_range(row, 1),
             test.options());
  return c;
}

void expect_rows_as_alone(const Case& test, const Cpu& cpu) {
  const Index rows = std::min<Index>(test.start.shape.rows, 7);
  const Values one_by_one = one_row_at_a_time(test, cpu, rows).values();
  EXPECT_TRUE(std::equal(one_by_one.begin(), one_by_one.begin() + rows * test.start.shape.columns,
                         test.run(cpu).begin()));
}

class Matmul : public testing::TestWithParam<int> {
 protected:
  static constexpr int rounds = 12;
};

TEST_P(Matmul, IsRightAndHasTheSameBitsHoweverItIsCut) {
  for (int round = GetParam() * rounds; round < (GetParam() + 1) * rounds; ++round) {
    const Case test = draw(round, false);
    const Values exact = test.expected(DType::F32);
    const Values rounded = test.expected(DType::BF16);
    for (const Isa isa : kernels::supported_isas()) {
      check(test, exact, isa, Arithmetic::Float32);
      check(test, rounded, isa, Arithmetic::Bf16Widened);
    }
    for (const Arithmetic arithmetic : bf16_arithmetics())
      if (arithmetic != Arithmetic::Bf16Widened)
        check(test, rounded, kernels::supported_isas().back(), arithmetic);
  }
}

TEST_P(Matmul, UnpackedGivesEachRowTheBitsThatItHasAlone) {
  for (int round = GetParam() * rounds; round < (GetParam() + 1) * rounds; ++round) {
    const Case test = draw(round, true);
    const Values exact = test.expected(DType::F32);
    for (const Isa isa : kernels::supported_isas()) {
      check(test, exact, isa, Arithmetic::Float32Unpacked);
      expect_rows_as_alone(test, {2, isa, Arithmetic::Float32Unpacked});
    }
  }
}

/// Sets that share of a factor's elements to 0 or -0.
void thin_out(Stored& factor, double share, std::mt19937& random) {
  const Matrix all = factor.matrix();
  for (Index i = 0; i < all.rows; ++i)
    for (Index j = 0; j < all.columns; ++j) {
      const float zero = random() % 2 == 0 ? 0.0F : -0.0F;
      if (std::bernoulli_distribution(share)(random))
        traits_of(all.dtype).encode({&zero, 1}, all.data,
                                    i * all.row_stride + j * all.column_stride);
    }
}

/// Zeros are skipped only in a product of many rows, so one row at a time gives the plain result.
TEST_P(Matmul, SkippingZerosChangesNoBit) {
  std::mt19937 random(GetParam());
  // Only a very short sum can be -0.
  for (const auto [zeros, depth] : {std::pair(0.4, 130), {0.7, 900}, {0.7, 2}, {0.999, 70}}) {
    const auto side = [&](Index least, Index range) {
      return least + static_cast<Index>(random() % range);
    };
    const auto dtype = [&] { return random() % 3 == 0 ? DType::BF16 : DType::F32; };
    const Index m = side(12, depth == 2 ? 900 : 20);
    const Index n = side(64, 200);
    const Index k = side(1, depth);
    const DType result = dtype();
    const bool adds = result == DType::F32 && random() % 2 == 0;
    Case test{{m, k, random() % 3 == 0, dtype(), random},
              {k, n, random() % 2 == 0, dtype(), random},
              {m, n, false, result, random},
              {1, n, false, DType::F32, random},
              adds,
              !adds};
    thin_out(test.a, zeros, random);
    for (Stored* other : {&test.b, &test.start, &test.bias}) thin_out(*other, 0.2, random);
    std::vector arithmetics{Arithmetic::Float32, Arithmetic::Bf16Widened};
    if (result == DType::F32 && test.a.shape.dtype == DType::F32 && test.a.shape.column_stride == 1)
      arithmetics.push_back(Arithmetic::Float32Unpacked);
    for (const Isa isa : kernels::supported_isas())
      for (const Arithmetic arithmetic : arithmetics) {
        const Cpu cpu{static_cast<int>(side(1, 3)), isa, arithmetic};
        const Stored whole = test.start;  // NOLINT(performance-unnecessary-copy-initialization)
        multiply(cpu, test.a.matrix(), test.b.matrix(), whole.matrix(), test.options());
        ASSERT_TRUE(whole.bytes == one_row_at_a_time(test, cpu, m).bytes)
            << m << " " << n << " " << k;
      }
  }
}

TEST(SparseProduct, HidesNothingThatIsNotFinite) {
  using Limits = std::numeric_limits<float>;
  constexpr Index side = 150;
  const auto square = [](const std::vector<float>& of) {
    return Matrix::of(of.data(), side, side, side);
  };
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  for (const Isa isa : kernels::supported_isas())
    for (int round = 0; round < 16; ++round) {
      std::vector<float> a(side * side);
      std::vector<float> b(side * side, 1);
      std::vector<float> c(side * side);
      (round % 2 == 0 ? a : b)[random() % c.size()] =
          round % 4 < 2 ? Limits::quiet_NaN() : Limits::infinity();
      multiply({2, isa}, square(a), square(b), square(c), {});
      EXPECT_EQ(std::ranges::count_if(c, [](float x) { return !std::isfinite(x); }), side);
    }
}

TEST(SparseProduct, AppliesItsEpilogueToEveryRow) {
  constexpr Index rows = 500;
  constexpr Index columns = 140;
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  Case test{{rows, 20, false, DType::F32, random},
            {20, columns, false, DType::F32, random},
            {rows, columns, false, DType::F32, random},
            {1, columns, false, DType::F32, random},
            false,
            false};
  thin_out(test.a, 0.6, random);
  std::vector<float> terms(rows * columns);
  std::iota(terms.begin(), terms.end(), 0.0F);
  const TensorView operand{reinterpret_cast<std::byte*>(terms.data()), {rows, columns}};
  for (const Isa isa : kernels::supported_isas()) {
    const Cpu cpu{1, isa};
    const std::array steps{Epilogue::Step{+[](const float* a, const float* b, float* y, Index n) {
                                            std::transform(a, a + n, b, y, std::plus());
                                          },
                                          &operand}};
    std::vector<float> c(terms.size());
    multiply(cpu, test.a.matrix(), test.b.matrix(), Matrix::of(c.data(), rows, columns, columns),
             {.epilogue = {steps}});
    const Values plain = test.run(cpu);
    for (std::size_t i = 0; i < c.size(); ++i)
      ASSERT_EQ(c[i], static_cast<float>(plain[i]) + terms[i]) << i;
  }
}

/// Quantises b as it lies, gaps and all, so that its rows start anywhere in a block. Returns the
/// same product with the decoded values.
Case quantize_right(Case& test, DType dtype) {
  std::vector<float> values(test.b.bytes.size() / size_of(test.b.shape.dtype));
  traits_of(test.b.shape.dtype).decode(test.b.bytes.data(), 0, values);
  std::ranges::replace_if(values, [](float x) { return std::isnan(x); }, 0.5F);
  test.b.shape.dtype = dtype;
  test.b.bytes = std::vector<std::byte>(bytes_of(dtype, std::ssize(values)));
  traits_of(dtype).encode(values, test.b.bytes.data(), 0);
  traits_of(dtype).decode(test.b.bytes.data(), 0, values);

  Case decoded = test;
  const std::span bytes = std::as_bytes(std::span(values));
  decoded.b.shape.dtype = DType::F32;
  decoded.b.bytes.assign(bytes.begin(), bytes.end());
  return decoded;
}

/// Lays b out as most models have their weights: in contiguous columns of whole blocks.
void use_whole_blocks(Case& test) {
  const Index depth = test.b.shape.rows / quantized_block_length * quantized_block_length;
  if (depth == 0) return;
  test.b.shape = {nullptr, test.b.shape.dtype, depth, test.b.shape.columns, 1, depth};
  std::mt19937 random(depth);
  const Index rows = test.a.shape.rows;
  test.a = {rows, depth, false, DType::F32, random};
}

TEST_P(Matmul, AQuantizedFactorGivesTheBitsOfItsDecodedValues) {
  std::vector<Cpu> cpus;
  for (const Isa isa : kernels::supported_isas())
    cpus.insert(cpus.end(), {{1, isa, Arithmetic::Float32}, {1, isa, Arithmetic::Bf16Widened}});
  for (const Arithmetic arithmetic : bf16_arithmetics())
    if (arithmetic != Arithmetic::Bf16Widened)
      cpus.push_back({1, kernels::supported_isas().back(), arithmetic});
  for (int round = GetParam() * rounds / 2; round < (GetParam() + 1) * rounds / 2; ++round) {
    Case test = draw(round, false);
    const Case decoded = quantize_right(test, round % 5 < 2 ? DType::Q8 : DType::Q4);
    for (const Cpu& cpu : cpus) {
      const Values expected = decoded.run(cpu);
      ASSERT_TRUE(test.run(cpu) == expected) << round;
      check(test, expected, cpu.isa, cpu.arithmetic);
    }
  }
}

TEST_P(Matmul, UnpackedTakesAQuantizedFactor) {
  for (int round = GetParam() * rounds; round < (GetParam() + 1) * rounds; ++round) {
    Case test = draw(round, true);
    if (round % 3 == 2) use_whole_blocks(test);
    const Case decoded = quantize_right(test, round % 5 < 2 ? DType::Q8 : DType::Q4);
    for (const Isa isa : kernels::supported_isas()) {
      check(test, decoded.run({1, isa}), isa, Arithmetic::Float32Unpacked);
      expect_rows_as_alone(test, {2, isa, Arithmetic::Float32Unpacked});
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Matmul, testing::Range(0, 6));

TEST(Bf16Product, RoundsTiesToEvenAndKeepsEveryNan) {
  const std::vector<float> values{257,
                                  259,
                                  257.5F,
                                  -257.5F,
                                  std::bit_cast<float>(0x7FFFFFFF),
                                  std::bit_cast<float>(0xFFFFFFFF),
                                  std::bit_cast<float>(0x7F800001)};
  const Index count = std::ssize(values);
  const float one = 1;
  for (const Arithmetic arithmetic : bf16_arithmetics()) {
    std::vector<float> c(count);
    multiply({1, kernels::supported_isas().back(), arithmetic}, Matrix::of(&one, 1, 1, 1),
             Matrix::of(values.data(), 1, count, count), Matrix::of(c.data(), 1, count, count), {});
    EXPECT_EQ(std::vector(c.begin(), c.begin() + 4), std::vector<float>({256, 260, 258, -258}));
    EXPECT_TRUE(std::all_of(c.begin() + 4, c.end(), [](float x) { return std::isnan(x); }));
  }
}

TEST(Bf16Product, IsEmulatedWithTheBitsOfAvx512) {
  if (kernels::best_bf16() < Arithmetic::Bf16Avx512) GTEST_SKIP() << "no AVX-512 BF16";
  for (int round = 0; round < 6; ++round) {
    const Case test = draw(round, false);
    EXPECT_TRUE(test.run({2, Isa::Avx512, Arithmetic::Bf16Avx512}) ==
                test.run({2, Isa::Avx512, Arithmetic::Bf16Emulated}));
  }
}

}  // namespace
}  // namespace snug
