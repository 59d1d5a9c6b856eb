// What a trainer adds to its host, by the kernel's count. Each test has a process of its own.
#include <algorithm>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "language_models.hpp"

import snug.os;

namespace snug {
namespace {

using namespace layers;

class AddedMemory : public testing::Test {
 protected:
  void SetUp() override {
#ifdef SNUG_SANITIZED
    GTEST_SKIP() << "a sanitizer's own memory is outside any budget";
#endif
  }

  void start_counting() {
    std::ofstream("/proc/self/clear_refs") << 5;  // the peak becomes the present size
    before_ = resident_bytes();
  }
  Bytes added() const { return resident_bytes() - before_; }
  Bytes peak() const { return peak_resident_bytes() - before_; }

  /// The minimum is only learned inside the count, so that no code is paged in before it.
  void expect_minimum_holds(const Model& model, TrainerOptions options, const HostArray& x,
                            const HostArray& y) {
    const Workspace folder;
    start_counting();
    options.budget = minimum_budget(model, options);
    Trainer trainer(model, options);
    for (int step = 0; step < 2; ++step) {
      if (options.own_loss) {
        trainer.forward(x);
        trainer.backward(y);
        trainer.update();
      } else {
        trainer.step(x, y);
        trainer.evaluate(x, y);
      }
      trainer.save(folder / "snapshot");
      trainer.load(folder / "snapshot");
      trainer.set_budget(*options.budget);
    }
    EXPECT_LE(peak(), trainer.plan().predicted_peak);
    EXPECT_LE(trainer.plan().predicted_peak, *options.budget);
    RecordProperty("spare", format_bytes(trainer.plan().predicted_peak - peak()));
  }

  void expect_minimum_holds(const std::string& json) {
    const Workspace folder;
    start_counting();
    Trainer trainer({.budget = minimum_budget(json), .json = json});
    trainer.step(some_rows());
    trainer.evaluate(some_rows());
    trainer.save_model(folder / "model");
    EXPECT_LE(peak(), trainer.plan().predicted_peak);
    try {
      trainer.reserve_context(64);
    } catch (const BudgetError& refusal) {
      trainer.set_budget(refusal.minimum);
    }
    trainer.generate("The sea", {.tokens = 8});
    trainer.step(some_rows());
    EXPECT_LE(peak(), trainer.plan().budget);
  }

 private:
  Bytes before_ = 0;
};

TEST_F(AddedMemory, ATinyModelFitsItsMinimum) {
  expect_minimum_holds(deep_mlp(4, 1), {}, noise({32, 16}), labels(32, 3));
}

TEST_F(AddedMemory, ManyThreadsFitTheirMinimum) {
  expect_minimum_holds(deep_mlp(512, 2),
                       {.batch = 1024, .json = micro_batches_of(1024, R"(, "threads": 16)")},
                       noise({1024, 16}), labels(1024, 3));
}

TEST_F(AddedMemory, ManyLayersFitTheirMinimum) {
  expect_minimum_holds(deep_mlp(8, 300), {}, noise({32, 16}), labels(32, 3));
}

TEST_F(AddedMemory, RecomputingFitsItsMinimum) {
  expect_minimum_holds(deep_mlp(256, 12), {.batch = 2048, .json = micro_batches_of(2048)},
                       noise({2048, 16}), labels(2048, 3));
}

TEST_F(AddedMemory, ConvolutionsOfManyShapesFitTheirMinimum) {
  std::vector<Layer> sequence;
  for (Index layer = 0; layer < 12; ++layer)
    sequence.insert(
        sequence.end(),
        {conv2d(8 + 8 * layer, 1 + 2 * (layer % 3), {.padding = layer % 3}), batch_norm(), relu()});
  sequence.push_back(global_avg_pool());
  expect_minimum_holds({{3, 16, 16}, sequence}, {.batch = 8}, noise({8, 3, 16, 16}), labels(8, 3));
}

TEST_F(AddedMemory, OneConvolutionFitsItsMinimum) {
  expect_minimum_holds({{3, 16, 16}, {conv2d(8, 3, {.stride = 2}), global_avg_pool()}},
                       {.batch = 8}, noise({8, 3, 16, 16}), labels(8, 3));
}

TEST_F(AddedMemory, AHostsLossFitsItsMinimum) {
  expect_minimum_holds({{2048}, {linear(16), relu(), linear(2048)}},
                       {.batch = 1024, .own_loss = true}, noise({1024, 2048}), noise({1024, 2048}));
}

TEST_F(AddedMemory, LoraOnStringsFitsItsMinimum) { expect_minimum_holds(lora_json()); }

TEST_F(AddedMemory, LongStringsAreNotCopied) {
  const std::string json = large_gpt_json(R"(, "data": {"sequence": 4, "truncate": true})");
  const std::string text(8 * mib, 'a');
  start_counting();
  Trainer trainer({.budget = minimum_budget(json), .json = json});
  trainer.step(3, [&](Index) { return TextView{.completion = text}; });
  EXPECT_LE(peak(), trainer.plan().predicted_peak);
}

TEST_F(AddedMemory, OffloadingFitsItsMinimum) {
  expect_minimum_holds(large_gpt_json(with_offload()));
}

TEST_F(AddedMemory, ATableThatTheTrainerReadsFitsItsMinimum) {
  const Workspace folder;
  {
    std::ofstream table(folder / "t.csv");
    table << "a,label\n";
    for (int row = 0; row < 200'000; ++row) table << row << ",class " << row % 3 << '\n';
  }
  const Model model({1}, {linear(3)});
  TrainerOptions options{.file = folder.write("run.json", R"({"data": {"format": "csv",
      "path": "t.csv", "target": "label", "validation": 0.1}})"),
                         .read_data = true};
  start_counting();
  options.budget = minimum_budget(model, options);
  Trainer trainer(model, options);
  trainer.step();
  trainer.evaluate();
  EXPECT_LE(peak(), *options.budget);
}

/// It computes its output in a temporary.
CustomLayer wasteful(Index width, std::vector<CustomLayer::Weight> weights = {}) {
  return {.output = Shape{width},
          .weights = std::move(weights),
          .forward =
              [width](const LayerCall& call) {
                const std::vector<float> temporary(call.output.shape[0] * width, 0.5F);
                std::ranges::copy(temporary, call.output.data);
              },
          .backward = [](const LayerCall&) {}};
}

TEST_F(AddedMemory, TemporariesThatMallocKeepsFitTheMinimum) {
  expect_minimum_holds(
      {{4}, {linear(4), wasteful(14000), wasteful(13900), wasteful(18000), wasteful(3)}},
      {.batch = 512, .json = micro_batches_of(512)}, noise({512, 4}), labels(512, 3));
}

TEST_F(AddedMemory, ALayerThatIsTooLargeIsRefusedBeforeItIsTimed) {
  start_counting();
  EXPECT_THROW(Trainer({{4}, {wasteful(3, {{"large", {8192, 4096}}})}}, {.budget = 16 * mib}),
               BudgetError);
  EXPECT_LE(peak(), 16 * mib);
}

TEST_F(AddedMemory, ALowerBudgetHandsMemoryBackAndChangesNoBit) {
  const Model model = deep_mlp(256, 12);
  const TrainerOptions options{
      .budget = gib, .batch = 2048, .json = micro_batches_of(2048), .keep_gradients = true};
  const HostArray x = noise({2048, 16});
  const HostArray y = labels(2048, 3);
  start_counting();
  Trainer trainer(model, options);
  trainer.step(x, y);
  const Bytes plenty = added();
  const float gradient = trainer.gradient("0.bias").values[0];

  const Bytes least = minimum_budget(model, options);
  try {
    trainer.set_budget(least / 2);
    ADD_FAILURE() << "half the minimum was accepted";
  } catch (const BudgetError& refusal) {
    EXPECT_EQ(refusal.minimum, least);
    EXPECT_EQ(trainer.plan().budget, gib);
  }
  trainer.set_budget(least);
  EXPECT_EQ(trainer.gradient("0.bias").values[0], gradient);
  trainer.step(x, y);
  EXPECT_LE(added(), least);
  EXPECT_LT(least, plenty * 2 / 3);
  trainer.set_budget(gib);
  trainer.step(x, y);
  EXPECT_EQ(trainer.statistics().counters.recomputations, 0);

  Trainer straight(model, options);
  for (int step = 0; step < 3; ++step) straight.step(x, y);
  EXPECT_EQ(weights_of(trainer), weights_of(straight));
}

TEST(Budget, AHostsBufferBoundsTheArenaAndHoldsTheWeights) {
  std::vector<std::byte> buffer(2 * mib);
  Trainer trainer(deep_mlp(), {.batch = 4096, .arena = buffer});
  trainer.step(noise({4096, 16}), labels(4096, 3));
  EXPECT_LE(trainer.plan().arena, 2 * mib);
  const auto* first = reinterpret_cast<const std::byte*>(trainer.weight("0.weight").values.data());
  EXPECT_TRUE(first >= &buffer.front() && first < &buffer.back());
}

TEST(Budget, ItFollowsALimitDownAndUpAgain) {
  Bytes limit = gib;
  Bytes used = 0;
  std::string log;
  Trainer trainer(deep_mlp(128, 3), {.budget = 100 * mib,
                                     .batch = 8192,
                                     .follow = [&] { return std::max<Bytes>(limit - used, 0); },
                                     .log = [&](const std::string& line) { log += line; }});
  const auto settle = [&](Bytes changed) {
    limit = changed;
    for (int step = 0; step < 12; ++step) {
      used = trainer.plan().predicted_peak;
      trainer.step(noise({4, 16}), labels(4, 3));
    }
    return trainer.plan().predicted_peak;
  };
  const Bytes plenty = settle(gib);
  EXPECT_EQ(trainer.statistics().plans, 1);
  EXPECT_LE(settle(plenty + mib), plenty - mib);
  EXPECT_EQ(trainer.statistics().plans, 2);
  EXPECT_EQ(settle(gib), plenty);
  EXPECT_EQ(trainer.plan().budget, 100 * mib);
  EXPECT_LT(settle(mib), plenty / 2);
  EXPECT_EQ(log.find("smallest plan"), log.rfind("smallest plan"));
}

}  // namespace
}  // namespace snug
