// The shipped optimizers, called as the engine calls them. parity_test.cpp has whole runs.
#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <filesystem>
#include <functional>
#include <span>
#include <tuple>

#include "rig.hpp"

namespace snug {
namespace {

/// One piece of a weight that starts as ones, and its state.
class Weight {
 public:
  Weight(const std::string& type, Index count, Isa isa, const std::string& options = "{}")
      : rule_(Catalog().find(PluginKind::Optimizer, type), options, isa),
        layout_(rule_.lay_out({count})),
        space_(bytes_of(DType::F32, (2 + std::ssize(layout_.states)) * piece_length)) {
    std::ranges::fill(values(), 1.0F);
  }

  std::span<float> values() const { return array(0); }

  void update(double rate, double decay, const std::function<float(Index)>& gradient) {
    for (Index at = 0; float& value : array(1)) value = 2 * gradient(at++);
    WeightPiece piece{.layout = &layout_,
                      .update = ++updates_,
                      .learning_rate = rate,
                      .weight_decay = decay,
                      .gradient_scale = 0.5,
                      .elements = {0, layout_.shape[0]},
                      .gradient = array(1).data(),
                      .weight = values().data()};
    for (Index number = 0; number < std::ssize(layout_.states); ++number)
      piece.states[number] = std::as_writable_bytes(array(2 + number)).data();
    rule_.update(piece);
  }

 private:
  std::span<float> array(Index number) const {
    return {reinterpret_cast<float*>(space_.bytes().data()) + number * piece_length,
            static_cast<std::size_t>(layout_.shape[0])};
  }

  UpdateRule rule_;
  WeightLayout layout_;
  Arena space_;
  Index updates_ = 0;
};

float noise(Index update, Index at) { return RandomKey(update).fork(at).normal(); }

TEST(Optimizer, FollowsItsFormulaOnEveryInstructionSet) {
  struct Exact {
    double weight = 1;
    double mean = 0;
    double variance = 0;
  };
  using Formula = void (*)(Exact&, double gradient, double update);
  constexpr std::array<std::tuple<const char*, const char*, Formula>, 3> rules{
      {{"sgd", R"({"momentum": 0.9})",
        [](Exact& x, double g, double) {
          x.weight -= 0.1 * (x.mean = 0.9 * x.mean + g + 0.01 * x.weight);
        }},
       {"adamw", "{}",
        [](Exact& x, double g, double t) {
          x.mean = 0.9 * x.mean + 0.1 * g;
          x.variance = 0.999 * x.variance + 0.001 * g * g;
          x.weight -= 0.1 * (0.01 * x.weight +
                             x.mean / (1 - std::pow(0.9, t)) /
                                 (std::sqrt(x.variance / (1 - std::pow(0.999, t))) + 1e-8));
        }},
       {"lion", "{}", [](Exact& x, double g, double) {
          x.weight -= 0.1 * (0.01 * x.weight + std::copysign(1, 0.9 * x.mean + 0.1 * g));
          x.mean = 0.99 * x.mean + 0.01 * g;
        }}}};
  for (const auto& [type, options, formula] : rules)
    for (const Isa isa : kernels::supported_isas()) {
      Weight weight(type, 301, isa, options);
      std::vector<Exact> exact(301);
      for (Index update = 1; update <= 3; ++update) {
        weight.update(0.1, 0.01, std::bind_front(noise, update));
        for (Index at = 0; at < 301; ++at)
          formula(exact[at], noise(update, at), static_cast<double>(update));
      }
      for (Index at = 0; at < 301; ++at)
        ASSERT_NEAR(weight.values()[at], exact[at].weight, 1e-5) << type;
    }
}

/// How far adamw8bit moves each weight from update `from` on, over how far adamw does.
std::vector<double> distances_against_adamw(Isa isa, Index from, Index updates,
                                            const std::function<float(Index, Index)>& gradient) {
  const auto distances = [&](const char* type) {
    Weight weight(type, 259, isa);
    for (Index update = 1; update <= updates; ++update) {
      if (update == from) std::ranges::fill(weight.values(), 0.0F);
      weight.update(1, 0, std::bind_front(gradient, update));
    }
    return std::vector<double>(weight.values().begin(), weight.values().end());
  };
  std::vector<double> ratios = distances("adamw8bit");
  std::ranges::transform(ratios, distances("adamw"), ratios.begin(), std::divides{});
  return ratios;
}

TEST(Adamw8bit, FollowsGradientsOfVeryDifferentSizesInOneBlock) {
  const auto gradient = [](Index update, Index at) {
    return std::pow(0.1F, static_cast<float>(at % 4)) * (1 + noise(update, at));
  };
  for (const Isa isa : kernels::supported_isas()) {
    const std::vector<double> ratios = distances_against_adamw(isa, 1, 300, gradient);
    std::array<double, 4> sums{};
    for (std::size_t at = 0; at < 256; ++at) sums[at % 4] += ratios[at] / 64;
    // Rounding makes each weight's rate wander a little, and none of them stall or run away.
    EXPECT_THAT(sums, testing::Each(testing::DoubleNear(1, 0.15)));
    EXPECT_THAT(ratios, testing::Each(testing::AllOf(testing::Gt(0.5), testing::Lt(2))));
  }
}

TEST(Adamw8bit, MovesNoWeightFartherForHavingATinyGradient) {
  const auto distances = [](const char* type) {
    Weight weight(type, 2048, kernels::supported_isas().back());
    for (Index update = 1; update <= 300; ++update)
      weight.update(1e-3, 0, [&](Index at) {
        return std::pow(0.1F, static_cast<float>(at % 8)) * noise(update, at);
      });
    std::array<double, 8> squares{};
    for (std::size_t at = 0; const float value : weight.values())
      squares[at++ % 8] += std::pow(value - 1, 2);
    return squares;
  };
  const std::array exact = distances("adamw");
  for (std::size_t size = 0; const double rounded : distances("adamw8bit"))
    EXPECT_LT(std::sqrt(rounded / exact[size++]), 1.25) << size;
}

// Each update takes a thousandth from the variance, which rounding to the nearest code would lose.
TEST(Adamw8bit, ForgetsAnOldVariance) {
  const auto gradient = [](Index update, Index at) {
    return at % 256 == 0 || update < 50 ? 1 : 0.05F;
  };
  EXPECT_THAT(distances_against_adamw(kernels::supported_isas().back(), 3000, 3500, gradient),
              testing::Each(testing::DoubleNear(1, 0.15)));
}

TEST(Adamw8bit, LetsAWeightRestWhoseGradientHasStopped) {
  Weight weight("adamw8bit", 256, kernels::supported_isas().back());
  std::vector<float> rested;
  for (Index update = 1; update <= 400; ++update) {
    weight.update(1e-3, 0, [&](Index at) {
      return at == 0 || update < 5 ? std::pow(0.1F, static_cast<float>(at % 9)) : 0;
    });
    if (update == 200) rested.assign(weight.values().begin() + 1, weight.values().end());
  }
  EXPECT_TRUE(std::ranges::equal(weight.values().subspan(1), rested));
}

#ifndef SNUG_SANITIZED  // which builds only the baseline
TEST(Optimizer, EachInstructionSetHasItsOwnCodeAndGlobals) {
  const std::filesystem::path file = SNUG_TEST_PLUGINS "/optimizers/variants.so";
  const Catalog catalog({&file, 1});
  constexpr std::array names{"baseline", "avx2", "avx512"};
  for (const Isa isa : kernels::supported_isas()) {
    const UpdateRule rule(catalog.find(PluginKind::Optimizer, "variants"), "{}", isa);
    EXPECT_EQ(rule.lay_out({1}).states.at(0).name, std::string("built_for_") +
                                                       names.at(static_cast<std::size_t>(isa)) +
                                                       "_with_its_definitions");
  }
}
#endif

}  // namespace
}  // namespace snug
