// Most cases have one weight of 1, and an item's loss is that weight times the item.
#include <cmath>

#include "support.hpp"

namespace snug_torch::test {
namespace {

using testing::ElementsAre;

std::string settings(int batch, const std::string& accumulation, const char* budget = "1MiB") {
  return c10::str(R"({"memory": {"budget": ")", budget, R"("}, "train": {"batch": )", batch,
                  R"(}, "accumulation": )", accumulation, "}");
}

Accumulator::Loss counted_mean(const Tensor& outputs, const Tensor& counts) {
  return {outputs.flatten().masked_select(counts).mean(), counts.sum().item<std::int64_t>()};
}

Accumulator::Loss cross_entropy(const Tensor& outputs, const Tensor& targets) {
  return {torch::cross_entropy_loss(outputs, targets), targets.size(0)};
}

struct OneWeight {
  static constexpr float ignored = -1;

  OneWeight(int batch, const std::string& accumulation)
      : accumulator(Budgeted(nn::Sequential(linear), settings(batch, accumulation))) {}

  /// NaN if there is none.
  float gradient(const std::vector<float>& items) {
    const Tensor x = torch::tensor(items).to(linear->weight.dtype());
    update = accumulator.backward(x.unsqueeze(1), x != ignored, counted_mean);
    return linear->weight.grad().defined() ? linear->weight.grad().item<float>() : NAN;
  }

  nn::Linear linear = scalar(1);
  Accumulator accumulator;
  Accumulator::Update update{};
};

TEST(Accumulator, TheMeanIsOverCountedTargets) {
  constexpr float ignored = OneWeight::ignored;
  OneWeight one(6, R"({"micro_batch": 3})");
  EXPECT_EQ(one.gradient({8, ignored, ignored, 0, 0, 0}), 2);
  EXPECT_EQ(one.update.loss, 2);
  EXPECT_EQ(one.gradient({ignored, ignored, ignored, 2, 4}), 3);
  EXPECT_THAT(one.update.micro_batches, ElementsAre(3, 2));
  EXPECT_TRUE(std::isnan(one.gradient({ignored})));
  EXPECT_EQ(one.update.counted, 0);
  EXPECT_REFUSAL(one.gradient(std::vector<float>(7)), "from 1 to 6 samples, not 7");
}

TEST(Accumulator, WeightsOutsideTheModelAreAveragedToo) {
  OneWeight one(4, R"({"micro_batch": 1})");
  const Tensor scale = torch::ones({}).requires_grad_();
  for (int update = 0; update < 2; ++update) {
    one.accumulator.backward(
        torch::full({4, 1}, 3.0F), torch::ones({4}, torch::kBool),
        [&](const Tensor& y, const Tensor& counts) { return counted_mean(y * scale, counts); });
    EXPECT_EQ(scale.grad().item<float>(), 3);
  }
  one.gradient({1, 1});
  EXPECT_FALSE(scale.grad().defined());
}

TEST(Accumulator, HalfPrecisionIsSummedWide) {
  OneWeight one(512, R"({"micro_batch": 1, "mode": "sum"})");
  one.linear->to(torch::kBFloat16);
  EXPECT_EQ(one.gradient(std::vector<float>(512, 1)), 512);
}

TEST(Accumulator, ItPicksAMicroBatchButLeavesBatchNormWhole) {
  const Tensor x = torch::randn({1000, 32});
  const Tensor y = torch::randint(32, {1000});
  nn::Sequential blocks(Mixed{}, Mixed{}, Mixed{}, Mixed{});
  Budgeted model(blocks, settings(1000, "{}", "3MiB"));
  Accumulator accumulator(model);
  EXPECT_THAT(accumulator.backward(x, y, cross_entropy).micro_batches, ElementsAre(1000));

  model->eval();
  const std::vector<std::int64_t> sizes = accumulator.backward(x, y, cross_entropy).micro_batches;
  EXPECT_THAT(sizes, ElementsAre(500, 500));
  EXPECT_EQ(model->plan(x.narrow(0, 0, 500)).extra_compute, 0);
  const Tensor weight = blocks->parameters().front();
  const Tensor accumulated = weight.grad().clone();
  blocks->zero_grad();
  cross_entropy(blocks->forward(x), y).mean.backward();
  EXPECT_TRUE(accumulated.allclose(weight.grad(), 1e-4, 1e-7));
}

TEST(Accumulator, AScheduleWithAProbeGrowsTheBatchAndResumes) {
  const std::string schedule =
      R"({"schedule": "noise_scale", "options": {"window": 5}, "micro_batch": 24})";
  const Budgeted model(nn::Sequential(nn::Linear(32, 32)), settings(32, schedule));
  const auto train = [](Accumulator& accumulator, int updates) {
    torch::manual_seed(updates);
    std::vector<std::int64_t> batches;
    for (int update = 0; update < updates; ++update) {
      const std::int64_t samples = batches.emplace_back(accumulator.next_batch());
      accumulator.backward(torch::randn({samples, 32}), torch::randint(32, {samples}),
                           cross_entropy);
    }
    return batches;
  };
  Accumulator first(model);
  Accumulator second(model);
  train(first, 7);
  second.restore(first.state());
  const std::vector<std::int64_t> expected = train(first, 25);
  EXPECT_EQ(train(second, 25), expected);
  EXPECT_GT(expected.back(), 32);
}

}  // namespace
}  // namespace snug_torch::test
