// bf16 in a host, and the plans that a host's limits leave.
#include <gtest/gtest.h>

#include <cstddef>
#include <string>
#include <vector>

#include "language_models.hpp"

namespace snug {
namespace {

constexpr const char* bf16 = R"(, "precision": "bf16")";

TEST(Precision, Bf16SeesEveryWriteOfAFrozenWeight) {
  const auto loss_after_halving = [](bool has_run) {
    Trainer trainer({.budget = 200 * mib, .json = lora_json(bf16)});
    const std::vector<float> start = copies_of(trainer);
    if (has_run) trainer.step(some_rows());
    EXPECT_THROW(trainer.set_budget(1), BudgetError);
    auto next = start.begin();
    for (const WeightInfo& weight : trainer.weight_list()) {
      std::vector<float> values(next, next + weight.shape.elements());
      next += weight.shape.elements();
      for (float& value : values) value /= 2;
      trainer.write_weight(weight.name, values);
    }
    return trainer.step(some_rows()).loss;
  };
  EXPECT_EQ(loss_after_halving(true), loss_after_halving(false));
}

TEST(Precision, Bf16IsNearFloat32) {
  const auto loss = [](const std::string& more) {
    return Trainer({.json = lora_json(more)}).step(some_rows()).loss;
  };
  EXPECT_NE(loss(bf16), loss(""));
  EXPECT_NEAR(loss(bf16), loss(""), 0.03);
}

TEST(KeptLogits, NeverMakeAHostsArenaTooSmall) {
  const std::string json = R"({"model": {"type": "transformer", "config": {"model_type": "gpt2",
      "n_layer": 1, "n_embd": 128, "n_head": 2, "n_positions": 256, "vocab_size": 20000}},
      "threads": 2, "train": {"batch": 4}, "accumulation": {"micro_batch": 4},
      "checkpointing": {"strategy": "none"}})";
  const Bytes ample = Trainer({.budget = gib, .json = json}).plan().arena;
  std::vector<std::byte> buffer(ample * 3 / 4);
  EXPECT_LT(Trainer({.budget = gib, .json = json, .arena = buffer}).plan().arena, ample);
}

}  // namespace
}  // namespace snug
