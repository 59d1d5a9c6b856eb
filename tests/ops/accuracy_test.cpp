// The bounds that docs/internals/kernels.md states for the vectorised functions.
#include <limits>
#include <utility>

#include "simd/table.hpp"

// These import modules, so for gcc they come last.
#include "formulas.hpp"
#include "harness.hpp"

namespace snug {
namespace {

using kernels::Activation;

std::vector<float> activated(Isa isa, Activation kind, std::vector<float> x) {
  const Cpu cpu{1, isa};
  kernels::activation(cpu, kind).forward(x.data(), nullptr, x.data(), std::ssize(x));
  return x;
}

/// The largest error from -80 to 80, as a share of the exact value or of `floor`.
double worst_error(Activation kind, double (*formula)(double), double floor) {
  std::vector<float> x;
  for (int step = 0; step <= 200'000; ++step) {
    const auto size = static_cast<float>(80 * std::pow(0.9999, step));
    x.insert(x.end(), {size, -size});
  }
  double worst = 0;
  for (const Isa isa : kernels::supported_isas()) {
    const std::vector<float> y = activated(isa, kind, x);
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double wanted = formula(x[i]);
      const double error = std::abs(y[i] - wanted) / std::max(std::abs(wanted), floor);
      if (std::isnan(error)) return error;
      worst = std::max(worst, error);
    }
  }
  return worst;
}

// Far below 0, the sigmoid is the exponential itself.
TEST(Accuracy, RelativeErrors) {
  EXPECT_LT(worst_error(Activation::Sigmoid, exact::sigmoid, 0), 4e-7);
  EXPECT_LT(worst_error(Activation::Silu, exact::silu, 0), 4e-7);
  EXPECT_LT(worst_error(Activation::Tanh, exact::tanh, 0), 4e-7);
}

TEST(Accuracy, GeluErrorsAgainstAValueOfAtLeastOne) {
  EXPECT_LT(worst_error(Activation::Gelu, exact::gelu, 1), 4e-7);
  EXPECT_LT(worst_error(Activation::GeluTanh, exact::gelu_tanh, 1), 4e-7);
}

TEST(Accuracy, SlopesAreThoseOfTheFormulas) {
  constexpr double step = 1e-5;
  std::vector<float> x;
  for (int i = -8000; i <= 8000; ++i) x.push_back(static_cast<float>(i) / 100);
  for (const auto [kind, formula] :
       {std::pair(Activation::Gelu, exact::gelu), std::pair(Activation::GeluTanh, exact::gelu_tanh),
        std::pair(Activation::Silu, exact::silu)})
    for (const Isa isa : kernels::supported_isas()) {
      std::vector<float> slopes(x.size(), 1);
      kernels::activation({1, isa}, kind)
          .backward(slopes.data(), x.data(), slopes.data(), std::ssize(x));
      for (std::size_t i = 0; i < x.size(); ++i)
        ASSERT_NEAR(slopes[i], (formula(x[i] + step) - formula(x[i] - step)) / (2 * step), 3e-6)
            << x[i];
    }
}

TEST(Accuracy, TheExponentialSaturatesAndPassesOnNan) {
  using Limits = std::numeric_limits<float>;
  for (const Isa isa : kernels::supported_isas()) {
    EXPECT_EQ(activated(isa, Activation::Sigmoid,
                        {-Limits::infinity(), Limits::lowest(), -88.5F, 88.5F, Limits::max(),
                         Limits::infinity()}),
              std::vector<float>({0, 0, 0, 1, 1, 1}));
    EXPECT_TRUE(std::isnan(activated(isa, Activation::Sigmoid, {Limits::quiet_NaN()})[0]));
  }
}

TEST(Accuracy, AGateIsItsActivationTimesTheValue) {
  constexpr Index n = 1001;
  const auto drawn = [](Index seed) {
    std::vector<float> x(n);
    for (Index i = 0; i < n; ++i) x[i] = 3 * RandomKey(seed).fork(i).normal();
    return x;
  };
  const std::vector gates = drawn(0);
  const std::vector values = drawn(1);
  const std::vector dy = drawn(2);
  for (const Isa isa : kernels::supported_isas())
    for (int kind = 0; kind <= static_cast<int>(Activation::Sigmoid); ++kind) {
      const simd::Activation function =
          kernels::activation({1, isa}, static_cast<Activation>(kind));
      const std::vector open = activated(isa, static_cast<Activation>(kind), gates);
      std::vector<float> slopes(n, 1);
      function.backward(slopes.data(), (function.saves_output ? open : gates).data(), slopes.data(),
                        n);
      std::vector<float> y(n);
      function.gated(gates.data(), values.data(), y.data(), n);
      std::vector dgates = gates;  // in place, as in training
      std::vector dvalues = values;
      function.gated_backward(dgates.data(), dvalues.data(), dy.data(), dgates.data(),
                              dvalues.data(), n);
      for (Index i = 0; i < n; ++i) {
        ASSERT_FLOAT_EQ(y[i], open[i] * values[i]) << kind;
        ASSERT_FLOAT_EQ(dgates[i], dy[i] * values[i] * slopes[i]) << kind;
        ASSERT_FLOAT_EQ(dvalues[i], dy[i] * open[i]) << kind;
      }
    }
}

}  // namespace
}  // namespace snug
