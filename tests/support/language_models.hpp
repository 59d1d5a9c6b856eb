// Trainers of small language models, for a host.
#pragma once

#include <format>
#include <string>
#include <vector>

#include "host_arrays.hpp"

namespace snug {

inline constexpr const char* bf16_folder = SNUG_FIXTURES "/pretrained/llama";

/// LoRA on a BF16 base. `more` is further top-level keys, each after a comma.
inline std::string lora_json(const std::string& more = "") {
  return std::format(R"({{"model": {{"type": "transformer", "path": "{}", "lora": {{"rank": 2}}}},
      "optimizer": {{"lr": 0.01}}, "train": {{"batch": 3}}, "accumulation": {{"micro_batch": 1}}{}}})",
                     bf16_folder, more);
}

/// 5.7 million weights from the seed, whose tokens are bytes.
inline std::string large_gpt_json(const std::string& more = "") {
  return R"({"model": {"type": "transformer", "config": {"model_type": "gpt2", "n_layer": 4,
      "n_embd": 256, "n_head": 4, "n_positions": 64, "vocab_size": 10000}}, "threads": 2,
      "train": {"batch": 3}, "accumulation": {"micro_batch": 1})" +
         more + "}";
}

/// To the build tree, since /tmp is often held in memory.
inline std::string with_offload() {
  return std::format(R"(, "memory": {{"offload": {{"dir": "{}"}}}})", SNUG_OFFLOAD_FOLDER);
}

inline std::vector<TextRow> some_rows() {
  return {{"Who keeps the light?", " The keeper does, on every night of the year."},
          "The sea",
          {"And?", " No."}};
}

inline std::vector<float> copies_of(const Trainer& trainer) {
  std::vector<float> all;
  for (const WeightInfo& weight : trainer.weight_list()) {
    const std::vector<float> values = trainer.read_weight(weight.name).values;
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

inline Bytes minimum_budget(const std::string& json) {
  try {
    estimate({.budget = 0, .json = json});
  } catch (const BudgetError& refusal) {
    return refusal.minimum;
  }
  return 0;
}

}  // namespace snug
