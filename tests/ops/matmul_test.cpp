// The matrix product on random shapes, layouts and threads, with just the scratch that it asks for.
#include <array>
#include <limits>

#include "harness.hpp"

namespace snug {
namespace {

using kernels::Matrix;

/// Has a gap of NaN after each row or column.
struct Stored {
  std::vector<float> values;
  Matrix<float> matrix;

  Stored(Index rows, Index columns, bool transposed, std::mt19937& random) {
    if (transposed) std::swap(rows, columns);
    const auto stride = static_cast<Index>(columns + random() % 3);
    values.assign((rows - 1) * stride + columns, std::numeric_limits<float>::quiet_NaN());
    matrix = {values.data(), rows, columns, stride};
    for (Index row = 0; row < rows; ++row)
      std::generate_n(matrix.row(row), columns,
                      [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
    if (transposed) matrix = matrix.transposed();
  }

  double at(Index row, Index column) const {
    return matrix.row(row)[column * matrix.column_stride];
  }
};

struct Case {
  Stored a, b, start, bias;
  bool adds, biased;

  std::vector<float> run(const Cpu& cpu) const {
    std::vector<float> c = start.values;
    const Matrix<float> to{c.data(), start.matrix.rows, start.matrix.columns,
                           start.matrix.row_stride};
    const Arena scratch(kernels::matmul_scratch(cpu, to.rows, to.columns, a.matrix.columns,
                                                a.matrix.column_stride != 1));
    const Bytes per_thread = kernels::matmul_thread_scratch(cpu, to.columns, a.matrix.columns);
    const Arena thread_scratch(cpu.threads * per_thread);
    for (const Arena* space : {&scratch, &thread_scratch})
      std::ranges::fill(space->bytes(), std::byte{0xFF});
    kernels::matmul(cpu, a.matrix.view(), b.matrix.view(), to,
                    {adds, biased ? bias.values.data() : nullptr},
                    kernels::Scratch(scratch.bytes(), thread_scratch.bytes().data(), per_thread));
    std::ranges::replace_if(c, [](float value) { return std::isnan(value); }, gap);
    return c;
  }

  Values expected() const {
    Values c(start.values.size(), gap);
    for (Index i = 0; i < a.matrix.rows; ++i)
      for (Index j = 0; j < b.matrix.columns; ++j) {
        double sum = (adds ? start.at(i, j) : 0) + (biased ? bias.at(0, j) : 0);
        for (Index k = 0; k < a.matrix.columns; ++k) sum += a.at(i, k) * b.at(k, j);
        c[i * start.matrix.row_stride + j] = sum;
      }
    return c;
  }

  static constexpr float gap = 1;
};

TEST(Matmul, IsRightAndHasTheSameBitsOnAnyThreads) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 90; ++round) {
    // Each side in turn is long enough for several blocks.
    std::array<Index, 3> sides{};
    for (Index& side : sides)
      side = static_cast<Index>(1 + random() % (random() % 4 == 0 ? 7 : 70));
    sides.at(round % 3) += static_cast<Index>(random() % 1700);
    const auto [m, n, k] = sides;
    const auto joins = random() % 3;
    const Case test{{m, k, random() % 2 == 0, random},
                    {k, n, random() % 2 == 0, random},
                    {m, n, false, random},
                    {1, n, false, random},
                    joins == 1,
                    joins == 2};
    const Values expected = test.expected();
    for (const Isa isa : kernels::supported_isas()) {
      SCOPED_TRACE(testing::Message()
                   << m << " x " << k << " x " << n << " on " << static_cast<int>(isa));
      const std::vector<float> alone = test.run({1, isa});
      expect_close({alone.begin(), alone.end()}, expected);
      for (const int threads : {2, 3, 8}) ASSERT_TRUE(test.run({threads, isa}) == alone) << threads;
    }
  }
}

}  // namespace
}  // namespace snug
