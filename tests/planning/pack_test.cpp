#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <map>
#include <tuple>
#include <vector>

#include "expect_error.hpp"

import snug.deadline;
import snug.pack;
import snug.schedule;

namespace snug {
namespace {

using Buffers = std::vector<Buffer>;
using Status = Packing::Status;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : key_(seed) {}
  Index roll(Index least, Index most) {
    return least + static_cast<Index>(key_.fork(rolls_++).bits() % (most - least + 1));
  }

 private:
  RandomKey key_;
  std::uint64_t rolls_ = 0;
};

Buffers scattered(Dice& dice, Index count, Index longest) {
  Buffers buffers;
  while (std::ssize(buffers) < count) {
    const Index lower = dice.roll(0, count);
    buffers.push_back({64 * dice.roll(0, 100), lower, lower + dice.roll(1, longest)});
  }
  return buffers;
}

/// Exactly `load` bytes are live at every step, so a packing of that height may not exist.
Buffers always_full(Dice& dice, Bytes load, Index steps) {
  Buffers buffers;
  for (Index step = 0; step < steps; ++step) {
    Bytes room = load;
    for (const Buffer& buffer : buffers) room -= buffer.upper > step ? buffer.size : 0;
    for (; room > 0; room -= buffers.back().size)
      buffers.push_back({std::min(room, dice.roll(1, load / 2)), step, step + dice.roll(1, 3)});
  }
  return buffers;
}

/// What an arena of `height` bytes holds if each gap is refilled at once, so it is known to fit.
Buffers jigsaw(Dice& dice, Bytes height, Index steps) {
  Buffers buffers;
  std::vector<Index> free_from(height);  // by address
  for (Index step = 0; step < steps; ++step) {
    for (Bytes address = 0; address < height; ++address) {
      const Bytes largest = dice.roll(1, height / 3);
      Buffer piece{0, step, step + dice.roll(1, 4)};
      for (Bytes at = address; at < height && free_from[at] <= step && piece.size < largest; ++at) {
        free_from[at] = piece.upper;
        ++piece.size;
      }
      if (piece.size > 0) buffers.push_back(piece);
    }
  }
  return buffers;
}

/// Forward keeps some activations, backward makes the rest again, and weight gradients stay.
Buffers training_step(Dice& dice, Index layers) {
  const Index end = 4 * layers;
  Buffers buffers;
  for (Index layer = 0; layer < layers; ++layer) {
    const Index back = end - 3 * (layer + 1);
    const Bytes activation = kib * dice.roll(16, 1024);
    const bool kept = dice.roll(0, 1) == 0;
    buffers.push_back({activation, layer, kept ? back + 3 : layer + 2});
    if (!kept) buffers.push_back({activation, back, back + 3});
    buffers.push_back({kib * dice.roll(0, 512), layer, layer + 1});
    buffers.push_back({kib * dice.roll(4, 512), back + 1, end});
    buffers.push_back({activation, back + 2, std::min(back + 6, end)});
  }
  return buffers;
}

/// Replays the allocations and releases.
testing::AssertionResult is_valid(const Buffers& buffers, const Packing& packing) {
  if (packing.offsets.size() != buffers.size()) return testing::AssertionFailure() << "count";
  std::vector<std::tuple<Index, bool, std::size_t>> events;
  Bytes height = 0;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (packing.offsets[i] < 0) return testing::AssertionFailure() << i << " is below 0";
    height = std::max(height, packing.offsets[i] + buffers[i].size);
    if (buffers[i].size == 0) continue;
    events.emplace_back(buffers[i].lower, true, i);
    events.emplace_back(buffers[i].upper, false, i);
  }
  if (height != packing.height) return testing::AssertionFailure() << "the height is " << height;

  std::ranges::sort(events);
  std::map<Bytes, Bytes> starts;  // of the live buffers, by where they end
  for (const auto& [step, allocates, i] : events) {
    const Bytes top = packing.offsets[i] + buffers[i].size;
    if (!allocates) {
      starts.erase(top);
      continue;
    }
    const auto above = starts.upper_bound(packing.offsets[i]);
    if (above != starts.end() && above->second < top)
      return testing::AssertionFailure() << i << " overlaps another at step " << step;
    starts[top] = packing.offsets[i];
  }
  return testing::AssertionSuccess();
}

/// Tries every offset for every buffer after those that have one.
bool fits_by_brute_force(const Buffers& buffers, Bytes capacity, std::vector<Bytes> offsets = {}) {
  if (offsets.size() == buffers.size()) return true;
  const Buffer& next = buffers[offsets.size()];
  for (offsets.push_back(0); offsets.back() + next.size <= capacity; ++offsets.back()) {
    bool free = true;
    for (std::size_t i = 0; free && i + 1 < offsets.size(); ++i)
      free = buffers[i].upper <= next.lower || next.upper <= buffers[i].lower ||
             offsets[i] + buffers[i].size <= offsets.back() ||
             offsets.back() + next.size <= offsets[i];
    if (free && fits_by_brute_force(buffers, capacity, offsets)) return true;
  }
  return false;
}

TEST(Pack, GivesValidAlignedOffsets) {
  for (int seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    const Buffers buffers = scattered(dice, dice.roll(1, 120), dice.roll(1, 60));
    const Packing packing = pack(buffers, {.effort = seed % 2 == 0 ? 0 : 0.002});
    ASSERT_TRUE(is_valid(buffers, packing)) << seed;
    EXPECT_EQ(packing.status, Status::Fits);
    for (const Bytes offset : packing.offsets) ASSERT_EQ(offset % 64, 0) << seed;
  }
}

TEST(Pack, AgreesWithBruteForce) {
  int proofs = 0;
  int rescues = 0;
  for (int seed = 0; seed < 30'000; ++seed) {
    Dice dice(seed);
    const Bytes load = dice.roll(4, 9);
    const Buffers buffers = always_full(dice, load, dice.roll(3, 10));
    Bytes least = load;
    while (!fits_by_brute_force(buffers, least)) ++least;

    const Packing tight = pack(buffers, {.capacity = least, .effort = 1});
    ASSERT_EQ(tight.status, Status::Fits) << seed;
    ASSERT_TRUE(is_valid(buffers, tight)) << seed;
    const Packing too_tight = pack(buffers, {.capacity = least - 1, .effort = 1});
    ASSERT_EQ(too_tight.status, Status::Impossible) << seed;
    ASSERT_TRUE(is_valid(buffers, too_tight)) << seed;
    ASSERT_EQ(pack(buffers, {.effort = 1}).height, least) << seed;
    proofs += least > load ? 1 : 0;
    rescues += pack(buffers).height > least ? 1 : 0;
  }
  EXPECT_GE(proofs, 20) << "too few cases need more than the peak";
  EXPECT_GE(rescues, 20) << "too few cases defeat the quick method";
}

TEST(Pack, SolvesJigsawsThatDefeatTheQuickMethod) {
  int rescues = 0;
  for (int seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    const Buffers buffers = jigsaw(dice, 100, 10);
    const Packing packing = pack(buffers, {.capacity = 100, .effort = 5});
    ASSERT_EQ(packing.status, Status::Fits) << seed;
    ASSERT_TRUE(is_valid(buffers, packing)) << seed;
    rescues += pack(buffers, {.capacity = 100}).status == Status::NoneFound ? 1 : 0;
  }
  EXPECT_GE(rescues, 10);
}

TEST(Pack, ClaimsImpossibleOnlyWithAProof) {
  // In four bytes the first two 1s must share a half, which leaves the other half to the next two.
  // But then the two that last longest must share a half as well.
  const Buffers buffers{{2, 0, 1}, {2, 0, 2}, {1, 1, 3}, {1, 1, 4},
                        {1, 2, 3}, {1, 2, 4}, {2, 3, 5}, {2, 4, 5}};
  ASSERT_EQ(peak_of(buffers), 4);
  EXPECT_EQ(pack(buffers, {.capacity = 3}).status, Status::Impossible);
  EXPECT_EQ(pack(buffers, {.capacity = 4}).status, Status::NoneFound);
  EXPECT_EQ(pack(buffers, {.capacity = 4, .effort = 1}).status, Status::Impossible);
  EXPECT_EQ(pack(buffers, {.capacity = 5}).status, Status::Fits);
  EXPECT_EQ(pack({}, {.capacity = -1}).status, Status::Impossible);
}

TEST(Pack, QuickMethodWastesUnderTwoPercentOfATrainingStep) {
  for (int seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const Buffers buffers = training_step(dice, dice.roll(60, 1100));
    const Packing packing = pack(buffers);
    ASSERT_TRUE(is_valid(buffers, packing)) << seed;
    EXPECT_LT(packing.height, peak_of(buffers) + peak_of(buffers) / 50) << seed;
  }
}

TEST(Pack, QuickHeightFitsWhenGivenBackAsTheCapacity) {
  for (int seed = 0; seed < 100; ++seed) {
    Dice dice(seed);
    const Buffers buffers = scattered(dice, 200, dice.roll(2, 40));
    const Bytes height = pack(buffers, {.capacity = 0}).height;
    EXPECT_EQ(pack(buffers).height, height) << seed;
    EXPECT_EQ(pack(buffers, {.capacity = height}).status, Status::Fits) << seed;
  }
}

TEST(Pack, RepeatsItselfWhenTheEffortRunsOut) {
  Dice dice(1);
  const Buffers buffers = always_full(dice, 1000, 200);
  const Packing packing = pack(buffers, {.effort = 0.05});
  ASSERT_GT(packing.height, 1000);
  EXPECT_LT(packing.height, pack(buffers).height);
  EXPECT_EQ(pack(buffers, {.effort = 0.05}).offsets, packing.offsets);
}

TEST(Pack, TakesAHundredThousandBuffers) {
  constexpr Index count = 100'000;
  Buffers chain;
  Buffers nest;
  for (Index i = 0; i < count; ++i) {
    chain.push_back({1 + i % 7, i, i + 2});
    nest.push_back({1 + i % 7, i, 2 * count - i});
  }
  Dice dice(0);
  for (const Buffers& buffers : {chain, nest, training_step(dice, count / 4)}) {
    const Packing packing = pack(buffers, {.effort = 0.05});
    EXPECT_TRUE(is_valid(buffers, packing));
  }
}

TEST(Pack, PacksTolerablyWithNoTimeAtAll) {
  const PackOptions late{.effort = 1e6, .deadline = Deadline::after(0).share(0)};
  for (int seed = 0; seed < 100; ++seed) {
    Dice dice(seed);
    for (const Buffers& buffers :
         {scattered(dice, 200, dice.roll(2, 200)), training_step(dice, 50)}) {
      const Packing packing = pack(buffers, late);
      ASSERT_TRUE(is_valid(buffers, packing)) << seed;
      EXPECT_LT(packing.height, 2 * peak_of(buffers)) << seed;
    }
  }
}

TEST(Pack, StopsAnEndlessEffortAtItsDeadline) {
  Dice dice(1);
  for (const Buffers& buffers : {always_full(dice, 1000, 2000), scattered(dice, 30'000, 30'000)})
    for (const bool has_capacity : {false, true}) {
      PackOptions options{.effort = 1e6, .deadline = Deadline::after(0)};
      if (has_capacity) options.capacity = peak_of(buffers);
      EXPECT_TRUE(is_valid(buffers, pack(buffers, options)));
    }
}

TEST(Pack, TakesExtremeValues) {
  constexpr Index most = std::numeric_limits<Index>::max();
  constexpr Index least = std::numeric_limits<Index>::min();
  EXPECT_EQ(pack({}, {.capacity = 0, .effort = 1}).status, Status::Fits);
  EXPECT_EQ(pack(Buffers{{0, 0, 1}, {0, 0, 2}}, {.effort = 1}).height, 0);

  const Buffers buffers{{most - 5, least, 1}, {5, 0, most}, {0, least, most}, {7, most - 1, most}};
  const Packing packing = pack(buffers, {.effort = std::numeric_limits<double>::infinity()});
  EXPECT_TRUE(is_valid(buffers, packing));
  EXPECT_EQ(packing.height, most);
}

TEST(Pack, RefusesWhatIsNoBuffer) {
  EXPECT_ERROR(pack(Buffers{{1, 0, 1}, {-1, 0, 1}}), "buffer 1 has a negative size");
  EXPECT_ERROR(pack(Buffers{{1, 3, 3}}), "[3, 3)");
  EXPECT_ERROR(pack(Buffers(2, {Bytes{1} << 62, 0, 1})), "overflows");
}

}  // namespace
}  // namespace snug
