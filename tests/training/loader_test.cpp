#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <optional>
#include <vector>

#include "expect_error.hpp"

import snug.loader;
import snug.tables;

namespace snug::data {
namespace {

using testing::ElementsAre;

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): two axes are not too many.
const SampleFormat format{{{2}}, {{}}};

/// Sample i has the inputs {i, 5} and the target -i.
class Numbers : public Dataset {
 public:
  explicit Numbers(Index size, Index bad = -1) : size_(size), bad_(bad) {}

  Index size() const override { return size_; }
  void read(Index index, const TensorView& input, const TensorView& target) const override {
    if (index == bad_) throw InputError("a bad row");
    input.floats()[0] = static_cast<float>(index);
    input.floats()[1] = 5;
    *target.floats() = -input.floats()[0];
  }

 private:
  Index size_;
  Index bad_;
};

TensorView view_of(std::vector<float>& values, const Shape& shape) {
  return {reinterpret_cast<std::byte*>(values.data()), shape};
}

/// The next `count` samples, taken `at_once` at a time.
std::vector<Index> take(Loader& loader, Index count, Index at_once) {
  std::vector<Index> samples;
  while (std::ssize(samples) < count) {
    const Index rows = std::min(at_once, count - std::ssize(samples));
    std::vector<float> inputs(2 * rows);
    std::vector<float> targets(rows);
    loader.take(view_of(inputs, {rows, 2}), view_of(targets, {rows}));
    for (Index row = 0; row < rows; ++row) {
      EXPECT_EQ(targets[row], -inputs[2 * row]);
      samples.push_back(static_cast<Index>(inputs[2 * row]));
    }
  }
  return samples;
}

TEST(Loader, GivesOneStreamHoweverItIsCutOrReadAhead) {
  const Numbers numbers(100);
  Loader plain(numbers, format, {.shuffle = RandomKey(1)});
  const std::vector<Index> stream = take(plain, 300, 300);
  std::vector<Index> all(100);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_TRUE(std::is_permutation(all.begin(), all.end(), stream.begin() + 100));
  EXPECT_FALSE(std::equal(stream.begin(), stream.begin() + 100, stream.begin() + 100));

  for (const Index at_once : {1, 7, 90})
    for (const Index depth : {1, 2, 5}) {
      Loader loader(numbers, format, {{2, 30}, RandomKey(1), depth * at_once});
      EXPECT_EQ(take(loader, 170, at_once), std::vector(stream.begin() + 130, stream.end()));
    }

  for (const Index ahead : {0, 8})
    for (const int rank : {0, 1, 2}) {
      Loader loader(numbers, format, {{2, 30}, RandomKey(1), ahead, {rank, 3}});
      auto dealt = stream;
      dealt.clear();
      for (Index number = 130; number < 280; ++number)
        if (number % 3 == rank) dealt.push_back(stream[number]);
      EXPECT_EQ(take(loader, 50, 5), dealt);
    }
}

TEST(Loader, SortsInOneOrderWhetherOrNotItMaySplit) {
  struct Mixed final : Numbers {
    using Numbers::Numbers;
    std::optional<Index> length(Index index) const override {
      return 1 + index * 7 % 9 + index / 5000;
    }
  };
  constexpr Index batch = 9000;
  const Mixed mixed(batch);
  const auto order = [&](Index most, bool may_split) {
    Loader loader(mixed, format, {});
    std::vector<Index> samples;
    while (std::ssize(samples) < batch) {
      const MicroBatch part = loader.next(batch - std::ssize(samples), most, may_split);
      EXPECT_EQ(part.length, std::ranges::max(part.lengths));
      for (Index row = 0; const Index sample : take(loader, part.samples, part.samples)) {
        EXPECT_EQ(mixed.length(sample), part.lengths[row++]);
        samples.push_back(sample);
      }
    }
    return samples;
  };
  const std::vector<Index> whole = order(batch, false);
  for (const Index most : {Index{1}, Index{1000}, batch}) EXPECT_EQ(order(most, true), whole);
}

TEST(Loader, KeepsAFaultUntilItsSampleIsDue) {
  const Numbers numbers(10, 4);
  for (const Index ahead : {0, 2, 64}) {
    Loader loader(numbers, format, {.ahead = ahead});
    EXPECT_THAT(take(loader, 4, 2), ElementsAre(0, 1, 2, 3));
    EXPECT_ERROR(take(loader, 1, 1), "a bad row");
  }
}

TEST(Standardization, CentresAndScalesAllThatVaries) {
  const Scaling scaling = standardization(Numbers(7), format);
  EXPECT_THAT(scaling.mean, ElementsAre(3, 5));
  EXPECT_THAT(scaling.factor, ElementsAre(0.5, 1));

  const Preparation saved{{{"a", "b"}, {"y"}, {}}, {{0.1F, 1e-30F}, {3e20F, 1.0F / 3}}};
  const Preparation loaded = parse_preparation(to_json(saved), format);
  EXPECT_EQ(loaded.scaling.mean, saved.scaling.mean);
  EXPECT_EQ(loaded.scaling.factor, saved.scaling.factor);
  EXPECT_ERROR(parse_preparation(to_json(saved), {{{3}}, {{}}}), "do not fit");
  EXPECT_ERROR(parse_preparation("{}", format), "damaged");
}

}  // namespace
}  // namespace snug::data
