// The sums themselves: for both types, every instruction set and every layout.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <optional>
#include <snug/xtensor.hpp>
#include <span>
#include <utility>
#include <vector>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xfixed.hpp>
#include <xtensor/containers/xtensor.hpp>
#include <xtensor/misc/xmanipulation.hpp>
#include <xtensor/views/xstrided_view.hpp>
#include <xtensor/views/xview.hpp>

import snug;
import snug.accumulate;
import snug.core;
import snug.kernels;

namespace snug {
namespace {

template <class T>
class Arithmetic : public testing::Test {};
using Types = testing::Types<float, double>;
TYPED_TEST_SUITE(Arithmetic, Types, );

/// Every instruction set, with and without compensation, on one thread and on several.
std::vector<AccumulatorOptions> variants() {
  std::vector<AccumulatorOptions> all;
  for (const Isa isa : kernels::supported_isas())
    for (const bool compensated : {false, true})
      for (const int threads : {1, 3})
        all.push_back({.compensated = compensated, .threads = threads, .isa = isa});
  return all;
}

template <class T>
xt::xarray<T> random_array(const std::vector<std::size_t>& shape, RandomKey key) {
  auto array = xt::xarray<T>::from_shape(shape);
  for (std::size_t at = 0; at < array.size(); ++at) array.data()[at] = key.fork(at).normal();
  return array;
}

template <class T>
std::vector<T> values_of(const Gradients<T>& gradients) {
  std::vector<T> all;
  for (const DenseArray<T>& array : gradients)
    all.insert(all.end(), array.values.begin(), array.values.end());
  return all;
}

TYPED_TEST(Arithmetic, AWeightedMeanMatchesLongDoubleAtAnyRank) {
  using T = TypeParam;
  const std::vector<std::vector<std::size_t>> shapes{
      {}, {1}, {17}, {3, 0}, {131, 101}, {2, 1, 2, 3, 1, 2, 2, 3}, {20011}};
  const std::vector<double> weights{1, 0.25, 7, 3};
  std::vector<std::vector<xt::xarray<T>>> terms(weights.size());
  std::vector<long double> expected;
  for (std::size_t term = 0; term < terms.size(); ++term) {
    std::size_t at = 0;
    for (const auto& shape : shapes) {
      terms[term].push_back(random_array<T>(shape, RandomKey(term).fork(at)));
      expected.resize(std::max(expected.size(), at + terms[term].back().size()));
      for (const T value : terms[term].back().storage())
        expected[at++] += value * (weights[term] / 11.25L);
    }
  }
  long double squares = 0;
  for (const long double value : expected) squares += value * value;

  constexpr double tolerance = 8 * std::numeric_limits<T>::epsilon();
  for (const AccumulatorOptions& options : variants()) {
    Accumulator<T> accumulator(4, options);
    for (std::size_t term = 0; term < terms.size(); ++term)
      accumulator.add(terms[term], weights[term]);
    EXPECT_NEAR(accumulator.mean_norm() / static_cast<double>(std::sqrt(squares)), 1, tolerance);
    const Gradients<T> mean = accumulator.take();
    for (std::size_t index = 0; index < shapes.size(); ++index)
      EXPECT_THAT(as_xtensor(mean[index]).shape(), testing::ElementsAreArray(shapes[index]));
    const std::vector<T> values = values_of(mean);
    ASSERT_EQ(values.size(), expected.size());
    for (std::size_t at = 0; at < values.size(); ++at)
      ASSERT_LE(std::abs(values[at] - expected[at]), tolerance) << at;
  }
}

TYPED_TEST(Arithmetic, EveryLayoutGivesTheBitsOfItsDenseCopyOnOneThread) {
  using T = TypeParam;
  const xt::xarray<T> base = random_array<T>({7, 5, 1203}, RandomKey(1));
  const auto check = [](const auto& view) {
    const auto thrice = [](const ArrayList<T>& list, const AccumulatorOptions& options) {
      Accumulator<T> accumulator(3, options);
      for (const double weight : {0.3, 1.0, 1.7}) accumulator.add(list, weight);
      return values_of(accumulator.take());
    };
    const xt::xarray<T> copy = view;
    for (AccumulatorOptions options : variants()) {
      const std::vector<T> strided = thrice({view, copy, view}, options);
      options.threads = 1;
      ASSERT_TRUE(strided == thrice({copy, copy, copy}, options));
    }
  };
  check(xt::xarray<T, xt::layout_type::column_major>(base));
  check(xt::xtensor<T, 3>(base));
  check(xt::xtensor_fixed<T, xt::xshape<2, 2>>{{1, 2}, {3, 4}});
  check(xt::transpose(base));
  check(xt::flip(base, 2));
  check(xt::view(base, 3));
  check(xt::view(base, xt::all(), 2, 5));
  check(xt::view(base, xt::range(1, 6), xt::newaxis(), xt::range(0, 5, 2), xt::range(3, 1100)));
  check(xt::strided_view(base, {xt::range(6, 0, -2), xt::all(), xt::range(1, 1203, 3)}));
  check(xt::adapt(base.data(), 4, xt::no_ownership(), std::vector<std::size_t>{1, 4}));
}

/// Not of xtensor: one row of three, read twice.
struct Repeated {
  static const double* data() {
    static const std::vector<double> row{1, 2, 3};
    return row.data();
  }
  static std::vector<int> shape() { return {2, 3}; }
  static std::vector<int> strides() { return {0, 1}; }
};

TEST(Arrays, AnythingWithDataShapeAndStridesComesIn) {
  static_assert(!ArrayOf<Repeated, float>);
  Accumulator<double> accumulator(1);
  accumulator.add(Repeated{});
  EXPECT_EQ(as_xtensor(accumulator.take()[0]), (xt::xarray<double>{{1, 2, 3}, {1, 2, 3}}));
}

TYPED_TEST(Arithmetic, CompensationKeepsWhatRoundingWouldLose) {
  using T = TypeParam;
  constexpr T huge = 4 / std::numeric_limits<T>::epsilon();
  for (AccumulatorOptions options : variants()) {
    options.mode = Reduction::Sum;
    const auto sum = [&](const std::vector<T>& terms) {
      Accumulator<T> accumulator(std::ssize(terms), options);
      for (const T term : terms) accumulator.add(xt::xarray<T>{term});
      return accumulator.take()[0].values[0];
    };
    EXPECT_EQ(sum({1, huge, -huge}), options.compensated ? 1 : 0);
    std::vector<T> many(513, 1);
    many[0] = huge;
    EXPECT_EQ(sum(many) - huge, options.compensated ? 512 : 0);
  }
}

TYPED_TEST(Arithmetic, TheNormHasTheSameBitsOnAnyThreads) {
  using T = TypeParam;
  const xt::xarray<T> gradient = random_array<T>({50'001}, RandomKey(1));
  const auto norm = [&](int threads) {
    Accumulator<T> accumulator(1, {.threads = threads});
    accumulator.add(gradient);
    return accumulator.mean_norm();
  };
  EXPECT_EQ(norm(3), norm(1));
}

TYPED_TEST(Arithmetic, AGradientThatIsNotFiniteShows) {
  using T = TypeParam;
  for (const AccumulatorOptions& options : variants()) {
    Accumulator<T> accumulator(2, options);
    accumulator.add(xt::xarray<T>{1, 1});
    accumulator.add(xt::xarray<T>{std::numeric_limits<T>::infinity(), 1});
    EXPECT_FALSE(std::isfinite(accumulator.mean_norm()));
    EXPECT_EQ(accumulator.take()[0].values[1], 1);
  }
}

}  // namespace
}  // namespace snug
