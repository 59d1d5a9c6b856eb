// Weights that are on disk or in BF16.
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "language_models.hpp"

namespace snug {
namespace {

constexpr const char* table = "model.embed_tokens.weight";

Bytes weight_bytes(const Trainer& trainer) { return trainer.plan().statistics.at_peak[0]; }

TEST(NarrowWeights, TheyStayBf16UntilAViewNeedsThemAndChangeNoBit) {
  Trainer narrow({.json = lora_json()});
  Trainer wide({.json = lora_json(), .keep_gradients = true});
  EXPECT_LT(weight_bytes(narrow), weight_bytes(wide) * 3 / 5);
  for (int step = 0; step < 2; ++step) {
    EXPECT_EQ(narrow.step(some_rows()).loss, wide.step(some_rows()).loss);
    EXPECT_EQ(copies_of(narrow), weights_of(wide));
    EXPECT_EQ(weights_of(narrow), weights_of(wide));
  }
  const float* view = narrow.weight(table).values.data();
  narrow.predict(HostArray{{1, 2}});
  EXPECT_EQ(narrow.weight(table).values.data(), view);
}

TEST(NarrowWeights, NoValueThatIsWrittenOrLoadedIsRounded) {
  const Workspace folder;
  Trainer trainer({.json = lora_json()});
  const Bytes narrow = weight_bytes(trainer);
  std::vector<float> values = trainer.read_weight(table).values;
  values.back() = 0.5F;
  trainer.write_weight(table, values);
  EXPECT_EQ(weight_bytes(trainer), narrow);
  values.back() = 0.1F;
  trainer.write_weight(table, values);
  EXPECT_EQ(trainer.read_weight(table).values, values);

  trainer.save(folder / "snapshot");
  Trainer other({.json = lora_json()});
  other.load(folder / "snapshot");
  EXPECT_EQ(copies_of(other), copies_of(trainer));
}

TEST(NarrowWeights, ABudgetThatCannotWidenThemRefusesAViewAndLosesNothing) {
  Trainer trainer({.json = lora_json()});
  try {
    trainer.set_budget(0);
  } catch (const BudgetError& refusal) {
    trainer.set_budget(refusal.smallest.predicted_peak);  // without the minimum's margin
  }
  trainer.step(some_rows());
  const std::vector<float> before = copies_of(trainer);
  const Bytes narrow = weight_bytes(trainer);
  EXPECT_THROW(trainer.weights(), BudgetError);
  EXPECT_EQ(weight_bytes(trainer), narrow);
  EXPECT_EQ(copies_of(trainer), before);
  EXPECT_TRUE(std::isfinite(trainer.step(some_rows()).loss));
}

TEST(Copies, AWrongOneChangesNothing) {
  Trainer trainer(deep_mlp(4, 1));
  const std::vector<float> before = weights_of(trainer);
  EXPECT_ERROR(trainer.write_weight("0.bias", std::vector<float>(5)), "which is 4 floats, not 5");
  EXPECT_ERROR(trainer.write_weight("0.bias", std::vector{1.0F, 1.0F, 1.0F, std::nanf("")}),
               "not finite");
  EXPECT_ERROR(trainer.read_weight("0.bais"), R"(did you mean "0.bias"?)");
  EXPECT_EQ(weights_of(trainer), before);
}

class Offloading : public testing::Test {
 protected:
  const std::string json = large_gpt_json(with_offload());
  const Bytes least = minimum_budget(json);
  const std::vector<TextRow> rows = some_rows();
  Trainer trainer{{.budget = least, .json = json}};
  Trainer plain{{.json = large_gpt_json()}};
};

TEST_F(Offloading, WeightsMoveBetweenTheDiskAndTheArenaAndChangeNoBit) {
  EXPECT_LT(least, minimum_budget(large_gpt_json()) / 2);
  for (const Bytes budget : {2 * least, gib, least}) {
    EXPECT_EQ(trainer.step(rows).loss, plain.step(rows).loss);
    EXPECT_THROW(trainer.set_budget(least / 2), BudgetError);
    trainer.set_budget(budget);
    EXPECT_EQ(trainer.plan().disk.bytes > 0, budget < gib);
  }
  const std::vector<float> ones(2'560'000, 1);
  for (Trainer* each : {&trainer, &plain}) each->write_weight("transformer.wte.weight", ones);
  EXPECT_EQ(trainer.evaluate(rows).loss, plain.evaluate(rows).loss);
  EXPECT_EQ(copies_of(trainer), copies_of(plain));
}

TEST_F(Offloading, ARefusedGenerationNamesABudgetThatWorks) {
  try {
    trainer.reserve_context(64);
  } catch (const BudgetError& refusal) {
    trainer.set_budget(refusal.minimum);
  }
  EXPECT_EQ(trainer.generate("The sea", {.tokens = 40}).ids,
            plain.generate("The sea", {.tokens = 40}).ids);
  EXPECT_EQ(trainer.step(rows).loss, plain.step(rows).loss);
}

TEST_F(Offloading, ItGoesOnAfterAStepThatFailedHalfway) {
  const char* name = "transformer.ln_f.weight";
  const std::vector<float> values = trainer.read_weight(name).values;
  trainer.write_weight(name, std::vector<float>(256, 3e38F));
  EXPECT_ERROR(trainer.step(rows), "the loss is not finite");
  trainer.write_weight(name, values);
  EXPECT_EQ(trainer.step(rows).loss, plain.step(rows).loss);
  EXPECT_EQ(copies_of(trainer), copies_of(plain));
}

TEST(OffloadFolder, ANewPlanCreatesItIfNoPlanHasYet) {
  const std::string folder = SNUG_OFFLOAD_FOLDER "/made-by-a-new-plan";
  std::filesystem::remove_all(folder);
  Trainer trainer({.json = lora_json(R"(, "memory": {"offload": {"dir": ")" + folder + R"("}})")});
  const std::vector<float> before = copies_of(trainer);
  trainer.set_budget(gib);
  EXPECT_EQ(copies_of(trainer), before);
  EXPECT_TRUE(std::filesystem::remove(folder));
}

TEST_F(Offloading, WhatNeedsViewsIsRefusedByName) {
  EXPECT_ERROR(trainer.weights(), "use read_weight and write_weight");
  EXPECT_ERROR(Trainer({.json = json, .own_loss = true}), "memory.offload cannot go with");
}

}  // namespace
}  // namespace snug
