#include "formulas.hpp"
#include "harness.hpp"

namespace snug {
namespace {

using kernels::Activation;

void check_activation(Activation kind, double (*function)(double)) {
  check({{activation({5003})},
         [=](Graph& graph, const Ids& in) { return ops::activation(graph, in[0], kind); },
         [=](const OperandValues& in) {
           Values y = in[0];
           std::ranges::transform(y, y.begin(), function);
           return y;
         }});
}

TEST(Op, Relu) {
  check_activation(Activation::Relu, [](double x) { return std::max(x, 0.0); });
}
TEST(Op, Silu) { check_activation(Activation::Silu, exact::silu); }
TEST(Op, Tanh) { check_activation(Activation::Tanh, exact::tanh); }
TEST(Op, Sigmoid) { check_activation(Activation::Sigmoid, exact::sigmoid); }
TEST(Op, Gelu) { check_activation(Activation::Gelu, exact::gelu); }
TEST(Op, GeluTanh) { check_activation(Activation::GeluTanh, exact::gelu_tanh); }

TEST(Op, AddSumsBothPathsOfAGradient) {
  check({{activation({5003}), activation({5003})},
         [](Graph& graph, const Ids& in) {
           return ops::add(graph, ops::add(graph, in[0], in[1]), in[0]);
         },
         [](const OperandValues& in) {
           Values y = in[1];
           for (std::size_t i = 0; i < y.size(); ++i) y[i] += 2 * in[0][i];
           return y;
         }});
}

TEST(Op, Transpose) {
  for (const Shape shape : {Shape{37, 130}, Shape{1, 9}})
    check({{activation(shape)},
           [=](Graph& graph, const Ids& in) {
             return ops::transpose(graph, in[0], shape[0], {shape[1], shape[0]});
           },
           [=](const OperandValues& in) {
             Values y;
             for (Index n = 0; n < samples; ++n)
               for (Index j = 0; j < shape[1]; ++j)
                 for (Index i = 0; i < shape[0]; ++i)
                   y.push_back(in[0][(n * shape[0] + i) * shape[1] + j]);
             return y;
           }});
}

void check_linear(Index rows, Index in, Index out, ops::WeightLayout layout) {
  const bool out_in = layout == ops::WeightLayout::OutIn;
  check({{activation({rows, in}), weight(out_in ? Shape{out, in} : Shape{in, out}), weight({out})},
         [=](Graph& graph, const Ids& x) { return ops::linear(graph, x[0], x[1], x[2], layout); },
         [=](const OperandValues& x) {
           Values y;
           for (Index row = 0; row < samples * rows; ++row)
             for (Index o = 0; o < out; ++o) {
               double sum = x[2][o];
               for (Index i = 0; i < in; ++i)
                 sum += x[0][row * in + i] * x[1][out_in ? o * in + i : i * out + o];
               y.push_back(sum);
             }
           return y;
         }});
}

TEST(Op, Linear) {
  for (const auto layout : {ops::WeightLayout::OutIn, ops::WeightLayout::InOut}) {
    check_linear(110, 33, 35, layout);  // more rows than a tile
    check_linear(1, 270, 530, layout);  // deeper and wider than one
    check_linear(1, 1, 7, layout);
    check_linear(3, 7, 1, layout);
    check_linear(1, 1, 1, layout);
  }
}

TEST(Op, DropoutKeepsItsShareAndReusesItsMask) {
  constexpr Index size = 8003;
  const OpCase test{{activation({size})},
                    [](Graph& graph, const Ids& in) { return ops::dropout(graph, in[0], 0.25F); }};
  check(test);

  const Values ones(samples * size, 1);
  const Values y = OpRig(test, Cpu{}).run({ones}, ones);
  EXPECT_NEAR(static_cast<double>(std::ranges::count(y, 0)) / (samples * size), 0.25, 0.01);
  EXPECT_FLOAT_EQ(static_cast<float>(std::ranges::max(y)), 4.0F / 3);
  EXPECT_FALSE(std::equal(y.begin(), y.begin() + size, y.begin() + size))
      << "two samples, one mask";
  for (const Isa isa : kernels::supported_isas()) {
    OpRig rig(test, {3, isa});
    EXPECT_EQ(rig.run({ones}, ones), y);
    EXPECT_EQ(rig.gradient(0), y);
  }
}

TEST(Op, CrossEntropy) {
  constexpr Index classes = 37;
  check({{activation({100, classes}), data_of({100}, classes)},
         [](Graph& graph, const Ids& in) { return ops::cross_entropy(graph, in[0], in[1]); },
         [](const OperandValues& in) {
           Values losses;
           for (Index row = 0; row < std::ssize(in[1]); ++row) {
             double sum = 0;
             for (Index c = 0; c < classes; ++c) sum += std::exp(in[0][row * classes + c]);
             losses.push_back(std::log(sum) -
                              in[0][row * classes + static_cast<Index>(in[1][row])]);
           }
           return losses;
         },
         true});
}

void check_discrepancy(ops::Discrepancy kind, double (*loss)(double, double)) {
  static constexpr Index width = 4099;
  check({{activation({width}), data_of({width})},
         [=](Graph& graph, const Ids& in) { return ops::discrepancy(graph, in[0], in[1], kind); },
         [=](const OperandValues& in) {
           Values losses(samples);
           for (Index i = 0; i < samples * width; ++i)
             losses[i / width] += loss(in[0][i], in[1][i]);
           return losses;
         },
         true});
}

TEST(Op, SquaredError) {
  check_discrepancy(ops::Discrepancy::SquaredError,
                    [](double x, double t) { return (x - t) * (x - t); });
}

TEST(Op, LogisticLoss) {
  check_discrepancy(ops::Discrepancy::Logistic, [](double x, double t) {
    return -t * std::log(exact::sigmoid(x)) - (1 - t) * std::log(exact::sigmoid(-x));
  });
}

TEST(SumSquares, MatchesItsFormula) {
  constexpr Index n = 30'011;
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  const Values values = normal_values(n, random);
  const std::vector<float> floats(values.begin(), values.end());
  for (const Isa isa : kernels::supported_isas()) {
    const Cpu cpu{3, isa};
    const Arena scratch(kernels::sum_squares_scratch(cpu));
    expect_close({kernels::sum_squares(cpu, floats.data(), n, kernels::Scratch(scratch.bytes()))},
                 {dot(values, values)});
  }
}

TEST(SumSquares, HasTheSameBitsOnAnyThreadsAndCutAtWholeBlocks) {
  constexpr Index n = 2'200'003;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  const Values values = normal_values(n, random);
  const std::vector<float> x(values.begin(), values.end());
  const auto sum = [&](int threads, Index first, Index end, double start) {
    const Cpu cpu{threads, kernels::supported_isas().back()};
    const Arena scratch(kernels::sum_squares_scratch(cpu));
    return kernels::sum_squares(cpu, x.data() + first, end - first,
                                kernels::Scratch(scratch.bytes()), start);
  };
  const double whole = sum(1, 0, n, 0);
  expect_close({whole}, {dot(values, values)});
  for (const Index cut : {0, 4096, 7 * 4096, 530 * 4096})
    EXPECT_EQ(sum(3, cut, n, sum(2, 0, cut, 0)), whole) << cut;
}

TEST(AddRows, HasTheSameBitsOnAnyThreadsAndCutAnywhere) {
  constexpr Index rows = 70;
  constexpr Index width = 2501;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  const Values values = normal_values(rows * width, random);
  const std::vector<float> x(values.begin(), values.end());
  std::vector<float> expected(width);
  for (Index i = 0; i < rows * width; ++i) expected[i % width] += x[i];
  const auto matrix = kernels::Matrix::of(x.data(), rows, width, width);
  for (const Isa isa : kernels::supported_isas()) {
    std::vector<float> sums(width, 1);
    kernels::add_rows({1, isa}, matrix.row_range(0, 33), {sums.data(), false});
    kernels::add_rows({3, isa}, matrix.row_range(33, rows - 33), {sums.data(), true});
    EXPECT_EQ(sums, expected);
  }
}

}  // namespace
}  // namespace snug
