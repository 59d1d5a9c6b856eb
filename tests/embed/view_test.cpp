// The views that the plugin SDK gives an optimizer.
#include <gmock/gmock.h>

#include <snug/view.hpp>

#include <cstdint>
#include <numeric>
#include <stdexcept>
#include <tuple>
#include <vector>

namespace snug::sdk {
namespace {

// Whole batches and a rest, on any instruction set.
constexpr std::size_t count = 37;

std::vector<float> from(float first) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST(View, AssignsInPlaceAndInOrder) {
  std::vector<float> first = from(0);
  std::vector<float> second(count);
  View a(first.data(), count);
  View b(second.data(), count);
  assign(std::tie(a, b), a + 1, a + 1);
  EXPECT_EQ(first, from(1));
  EXPECT_EQ(second, from(2));
  a = b;
  b = 0.5F;
  EXPECT_EQ(first, from(2));
  EXPECT_THAT(second, testing::Each(0.5F));
}

TEST(View, GivesWhatXtensorDoesForAnyTypes) {
  std::vector<float> values = from(-9);
  std::vector<std::uint8_t> codes(count, 200);
  std::vector<float> result(count);
  const View x(values.data(), count);
  View code(codes.data(), count);
  const auto expect_same = [&](const auto& expression) {
    View(result.data(), count) = expression;
    for (std::size_t at = 0; at < count; ++at)
      EXPECT_FLOAT_EQ(result[at], static_cast<float>(expression(at))) << at;
  };
  expect_same(xt::where(x > 3, xt::sign(x - 9), xt::exp(x)));
  expect_same(x * 0.1 + 2);
  expect_same(code * 0.5F + xt::cast<float>(code));
  code = x + 9.75F;
  EXPECT_EQ(codes.back(), count - 1);
  expect_same(x + code / 2);  // which rounds down
}

TEST(View, Reduces) {
  std::vector<float> values = from(-30);
  const View x(values.data(), count);
  EXPECT_EQ(total(x + 30), 666);
  EXPECT_EQ(largest(x), 6);
  EXPECT_EQ(largest(-xt::abs(x - 0.5F)), -0.5F);
}

TEST(View, RefusesAnotherLength) {
  std::vector<float> values = from(0);
  View x(values.data(), count);
  EXPECT_THROW(x = x.part(0, 1), std::length_error);
  EXPECT_THROW(x.part(0, 5) += x, std::length_error);
  EXPECT_THROW(x.part(30, 8), std::out_of_range);
}

}  // namespace
}  // namespace snug::sdk
