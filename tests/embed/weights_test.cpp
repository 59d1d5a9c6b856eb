// Weights that are on disk or in BF16.
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "language_models.hpp"

import snug.snapshots;
import snug.weights;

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

/// LoRA on a copy of the base, which a test may change.
class LoraSnapshot : public testing::Test {
 protected:
  LoraSnapshot() { std::filesystem::copy(bf16_folder, base); }

  Trainer trained() const {
    Trainer trainer({.json = R"({"model": {"type": "transformer", "lora": {}, "path": ")" +
                             base.string() + R"("}, "train": {"batch": 3}})"});
    trainer.step(some_rows());
    return trainer;
  }
  bool saves_base(const Trainer& trainer) const {
    trainer.save(file);
    return data::open_safetensors(file).tensors.contains(table);
  }
  std::filesystem::path shard() const { return data::open_weights(base).tensors.at(table).name(); }

  const Workspace folder;
  const std::filesystem::path base = folder / "base";
  const std::filesystem::path file = folder / "snapshot";
};

TEST_F(LoraSnapshot, ItLeavesOutTheBaseAndGoesOnExactly) {
  Trainer first = trained();
  first.weights();  // which widens them
  EXPECT_FALSE(saves_base(first));
  Trainer second = trained();
  second.write_weight(table, std::vector<float>(second.read_weight(table).values.size(), 0.5F));
  second.load(file);
  EXPECT_EQ(second.step(some_rows()).loss, first.step(some_rows()).loss);
  EXPECT_EQ(copies_of(second), copies_of(first));
  EXPECT_FALSE(saves_base(second));
}

TEST_F(LoraSnapshot, ItIsWholeWhileAFrozenWeightIsTheHostsOwn) {
  const Trainer trainer = trained();
  float& value = trainer.weight(table).values.back();
  const float original = std::exchange(value, 0.1F);
  EXPECT_TRUE(saves_base(trainer));
  Trainer other = trained();
  other.load(file);
  EXPECT_TRUE(saves_base(other));
  value = original;
  EXPECT_FALSE(saves_base(trainer));
}

TEST_F(LoraSnapshot, ItIsWholeIfItReplacesTheBase) {
  const Trainer trainer = trained();
  const std::filesystem::path replaced = shard();
  trainer.save(replaced);
  EXPECT_TRUE(data::open_safetensors(replaced).tensors.contains(table));
  EXPECT_TRUE(saves_base(trainer));
}

TEST_F(LoraSnapshot, AMissingOrAnotherBaseChangesNothing) {
  Trainer trainer = trained();
  trainer.save(file);
  trainer.step(some_rows());
  const std::vector<float> before = copies_of(trainer);
  std::fstream(shard()).seekp(-2, std::ios::end).write("\0\x41", 2);
  EXPECT_ERROR(trainer.load(file), "holds an adapter for another base than the weights in");
  std::filesystem::remove_all(base);
  EXPECT_ERROR(trainer.load_weights(file), "without its base, which is missing");
  EXPECT_EQ(copies_of(trainer), before);
  EXPECT_TRUE(saves_base(trainer));
}

TEST(Fingerprint, ItIsTheSameForAnyPiecesAndNeverChanges) {
  std::vector<float> values(3000);
  for (Index at = 0; float& value : values) value = static_cast<float>(at++ % 251 - 100);
  const TensorView view{reinterpret_cast<std::byte*>(values.data()), {3000}};
  const auto of_whole = [&](const char* name) {
    Fingerprint whole;
    whole.add({.name = name}, 0, view);
    return whole.text();
  };
  const std::string whole = of_whole("w");
  EXPECT_EQ(whole, "a8ef6c70d54a0000");
  Fingerprint pieces;
  pieces.add({.name = "w"}, 1001, view.part(1001, 1999));
  pieces.add({.name = "w"}, 0, view.part(0, 1001));
  EXPECT_EQ(pieces.text(), whole);
  EXPECT_NE(of_whole("v"), whole);
  std::swap(values[0], values[1024]);
  EXPECT_NE(of_whole("w"), whole);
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

/// Its blocks are frozen, and come from a file.
class FrozenFiles : public testing::Test {
 protected:
  std::string saved(const char* name) {
    const std::string file = folder.write(name, "");
    maker.step(rows);
    maker.save_weights(file);
    return file;
  }

  std::string json(const std::string& more) const {
    std::string text = large_gpt_json(more);
    text.insert(text.find(R"("n_layer")"), R"("snug_tokenizer": "bytes", )");
    return text.insert(text.find(R"("type")"),
                       R"("freeze": "*.h.*", "weights": ")" + base + R"(", )");
  }

  void expect_the_same(const char* after) {
    EXPECT_EQ(trainer.step(rows).loss, plain.step(rows).loss) << after;
    EXPECT_TRUE(copies_of(trainer) == copies_of(plain)) << after;
  }

  const Workspace folder;
  const std::vector<TextRow> rows = some_rows();
  Trainer maker{{.json = large_gpt_json()}};
  const std::string base = saved("base.safetensors");
  const Bytes tight = minimum_budget(json(with_offload())) + mib;
  Trainer trainer{{.budget = tight, .json = json(with_offload())}};
  Trainer plain{{.json = json("")}};
};

TEST_F(FrozenFiles, AHostMayStillLoadReplanAndWrite) {
  const std::string other = saved("other.safetensors");
  for (Trainer* each : {&trainer, &plain}) each->load_weights(other);
  std::filesystem::remove(other);
  for (const Bytes budget : {gib, tight}) {
    expect_the_same("another file or plan");
    trainer.set_budget(budget);
  }
  EXPECT_GT(trainer.plan().disk.source_bytes, mib);

  const char* name = "transformer.h.0.mlp.c_fc.weight";
  const std::vector<float> values(plain.read_weight(name).values.size(), 0.01F);
  for (Trainer* each : {&trainer, &plain}) each->write_weight(name, values);
  expect_the_same("a write");
}

TEST_F(FrozenFiles, ANewPlanIsRefusedIfTheFileHasChangedAndNothingIsLost) {
  trainer.set_budget(gib);
  expect_the_same("the start");
  std::filesystem::last_write_time(
      base, std::filesystem::file_time_type::clock::now() + std::chrono::hours(1));
  EXPECT_ERROR(trainer.set_budget(tight), "has changed during the run");
  expect_the_same("the refusal");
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
