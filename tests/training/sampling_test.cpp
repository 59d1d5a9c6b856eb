#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <vector>

import snug.core;
import snug.sampling;

namespace snug {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

/// How often each token is drawn, where their probabilities are 0.1, 0.4, 0.2 and 0.3.
std::vector<double> shares(const GenerateOptions& options) {
  const std::array logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  constexpr int draws = 10'000;
  std::vector<double> found(logits.size());
  for (int draw = 0; draw < draws; ++draw)
    found[sample_token(logits, options, RandomKey(1).fork(draw))] += 1.0 / draws;
  return found;
}

auto about(const std::vector<double>& expected) { return Pointwise(DoubleNear(0.02), expected); }

TEST(Sampling, TopPKeepsTheFewestTokensThatReachIt) {
  EXPECT_THAT(shares({.temperature = 1, .top_p = 1}), about({0.1, 0.4, 0.2, 0.3}));
  EXPECT_THAT(shares({.temperature = 1, .top_p = 0.71}), about({0, 4.0 / 9, 2.0 / 9, 3.0 / 9}));
  EXPECT_THAT(shares({.temperature = 1, .top_p = 0.69}), about({0, 4.0 / 7, 0, 3.0 / 7}));
}

TEST(Sampling, TopPFollowsTheTemperatureAndTopK) {
  EXPECT_THAT(shares({.temperature = 0.5, .top_p = 0.5}), about({0, 1, 0, 0}));
  EXPECT_THAT(shares({.temperature = 1, .top_k = 2, .top_p = 0.5}), about({0, 1, 0, 0}));
}

TEST(Sampling, TopPIsAProbabilityAndNeedsATemperature) {
  EXPECT_THROW(check_options({.top_p = 0.5}), InputError);
  for (const double wrong : {0.0, 1.1, std::nan("")})
    EXPECT_THROW(check_options({.temperature = 1, .top_p = wrong}), InputError);
}

}  // namespace
}  // namespace snug
