#include <gmock/gmock.h>
#include <snug/plugin.h>  // the two headers must go together
#include <snug/snug.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <thread>

#include "workspace.hpp"

namespace {

using testing::HasSubstr;

constexpr const char* line_fit = R"({"loss": "mse", "optimizer": {"type": "sgd", "lr": 0.1},
  "model": {"type": "sequential", "input": [2], "layers": [{"type": "linear", "out": 1}]}})";

std::string text_of(char* json) {
  std::string text = json;
  snug_free(json);
  return text;
}

class CApi : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(snug_create(line_fit, &trainer), SNUG_DONE) << snug_last_error();
  }
  void TearDown() override { snug_destroy(trainer); }

  // The rows are (1, 0), (0, 1) and (1, 1), stored by column; the targets are 2 a + 3 b + 1.
  static constexpr std::array<std::int64_t, 2> shape{3, 2};
  static constexpr std::array<std::int64_t, 2> strides{1, 3};
  static constexpr std::array<double, 6> x{1, 0, 1, 0, 1, 1};
  static constexpr std::array<std::uint8_t, 3> y{3, 4, 6};
  const snug_array inputs{x.data(), SNUG_FLOAT64, 2, shape.data(), strides.data()};
  const snug_array targets{y.data(), SNUG_UINT8, 1, shape.data(), nullptr};
  snug_trainer* trainer = nullptr;
};

TEST_F(CApi, TrainsPredictsAndSaves) {
  double loss = 0;
  for (int step = 0; step < 1500; ++step)
    ASSERT_EQ(snug_step(trainer, &inputs, &targets, &loss), SNUG_DONE) << snug_last_error();
  EXPECT_LT(loss, 1e-6);
  snug_weight weight{};
  ASSERT_EQ(snug_weight_count(trainer), 2);
  ASSERT_EQ(snug_weight_at(trainer, 0, &weight), SNUG_DONE);
  EXPECT_STREQ(weight.name, "0.weight");
  EXPECT_EQ(weight.shape[1], 2);
  EXPECT_NEAR(weight.values[1], 3, 1e-2);

  const Workspace folder;
  ASSERT_EQ(snug_save(trainer, (folder / "all").c_str()), SNUG_DONE);
  ASSERT_EQ(snug_save_weights(trainer, (folder / "weights").c_str()), SNUG_DONE);
  ASSERT_EQ(snug_find_weight(trainer, "0.bias", &weight), SNUG_DONE);
  std::array<float, 3> outputs{};
  for (const char* file : {"all", "weights"}) {
    weight.values[0] += 10;
    ASSERT_EQ(snug_predict(trainer, &inputs, outputs.data(), 3 * snug_output_size(trainer)),
              SNUG_DONE);
    EXPECT_NEAR(outputs[2], 16, 1e-2);
    ASSERT_EQ(snug_load(trainer, (folder / file).c_str()), SNUG_DONE);
    ASSERT_EQ(snug_evaluate(trainer, &inputs, &targets, &loss, nullptr), SNUG_DONE);
    EXPECT_LT(loss, 1e-6);
  }
}

TEST_F(CApi, ARefusedBudgetGivesTheMinimum) {
  ASSERT_EQ(snug_set_budget(trainer, 1), SNUG_DOES_NOT_FIT);
  const std::int64_t minimum = snug_last_minimum_budget();
  EXPECT_EQ(snug_set_budget(trainer, minimum), SNUG_DONE);
  char* json = nullptr;
  ASSERT_EQ(snug_plan(trainer, &json), SNUG_DONE);
  EXPECT_THAT(text_of(json), HasSubstr("\"budget_bytes\":" + std::to_string(minimum)));
}

TEST_F(CApi, BadArgumentsAreNamedOnTheirOwnThread) {
  const auto message = [](snug_result result) {
    return std::string(result == SNUG_BAD_INPUT ? snug_last_error() : "no refusal");
  };
  snug_array odd = inputs;
  odd.type = 99;
  std::array<float, 2> outputs{};
  snug_weight weight{};
  snug_trainer* other = trainer;
  EXPECT_THAT(message(snug_create("{", &other)), HasSubstr("line 1"));
  EXPECT_EQ(other, nullptr);
  EXPECT_THAT(message(snug_step(nullptr, &inputs, &targets, nullptr)),
              HasSubstr("trainer is null"));
  EXPECT_THAT(message(snug_step(trainer, &inputs, nullptr, nullptr)), HasSubstr("targets is null"));
  EXPECT_THAT(message(snug_step(trainer, &odd, &targets, nullptr)), HasSubstr("unknown type 99"));
  EXPECT_THAT(message(snug_predict(trainer, &inputs, outputs.data(), 2)), HasSubstr("room for 2"));
  EXPECT_THAT(message(snug_weight_at(trainer, 2, &weight)), HasSubstr("no weight 2"));
  EXPECT_THAT(message(snug_find_weight(trainer, "bias", &weight)), HasSubstr("0.bias"));
  std::thread([] { EXPECT_STREQ(snug_last_error(), ""); }).join();
}

TEST_F(CApi, WeightsAreCopiedBothWays) {
  snug_weight weight{};
  ASSERT_EQ(snug_describe_weight(trainer, 0, &weight), SNUG_DONE);
  EXPECT_EQ(weight.values, nullptr);
  std::array<float, 2> values{4, 5};
  ASSERT_EQ(snug_write_weight(trainer, weight.name, values.data(), weight.count), SNUG_DONE);
  values = {};
  ASSERT_EQ(snug_read_weight(trainer, weight.name, values.data(), weight.count), SNUG_DONE);
  EXPECT_THAT(values, testing::ElementsAre(4, 5));
  EXPECT_EQ(snug_read_weight(trainer, weight.name, values.data(), -1), SNUG_BAD_INPUT);
}

TEST(CText, TrainsOnARunFileAndOnStringsAndGenerates) {
  const Workspace folder;
  const auto file = folder.write("run.json", R"({"model": {"type": "transformer", "lora": {},
      "path": ")" SNUG_FIXTURES R"(/pretrained/llama"}, "train": {"steps": 2}, "output": {},
      "data": {"format": "synthetic", "samples": 9, "sequence": 8, "validation": 0.3}})");
  snug_trainer* trainer = nullptr;
  ASSERT_EQ(snug_open(file.c_str(), &trainer), SNUG_DONE) << snug_last_error();
  EXPECT_THAT(snug_warnings(trainer), HasSubstr("output is not used"));
  while (snug_finished(trainer) == 0) ASSERT_EQ(snug_step_data(trainer, nullptr), SNUG_DONE);
  EXPECT_EQ(snug_evaluate_data(trainer, nullptr, nullptr), SNUG_DONE);

  const std::array<snug_text_row, 2> rows{{{"The", " sea"}, {nullptr, "No."}}};
  double before = 0;
  double loss = 0;
  ASSERT_EQ(snug_evaluate_text(trainer, rows.data(), 2, &before), SNUG_DONE) << snug_last_error();
  ASSERT_EQ(snug_step_text(trainer, rows.data(), 2, &loss), SNUG_DONE);
  EXPECT_NEAR(loss, before, 1e-5);
  EXPECT_EQ(snug_save_adapter(trainer, (folder / "adapter").c_str()), SNUG_DONE);
  EXPECT_EQ(snug_save_model(trainer, (folder / "model").c_str()), SNUG_DONE);

  std::array<std::int32_t, 8> ids{};
  std::int64_t count = 0;
  char* text = nullptr;
  ASSERT_EQ(snug_encode(trainer, "The sea", nullptr, 0, &count), SNUG_DONE);
  ASSERT_EQ(snug_encode(trainer, "The sea", ids.data(), count, &count), SNUG_DONE);
  ASSERT_EQ(snug_decode(trainer, ids.data(), count, &text), SNUG_DONE);
  EXPECT_THAT(text_of(text), testing::EndsWith("The sea"));

  std::string pieces;
  snug_generate_options options{.tokens = 4, .user = &pieces};
  options.on_token = [](void* user, std::int32_t, const char* piece) {
    *static_cast<std::string*>(user) += piece;
    return 1;
  };
  EXPECT_EQ(snug_generate(trainer, "The", &options, &text), SNUG_BAD_INPUT);
  options.struct_size = sizeof options;
  ASSERT_EQ(snug_reserve_context(trainer, 16), SNUG_DONE);
  ASSERT_EQ(snug_generate(trainer, "The", &options, &text), SNUG_DONE);
  EXPECT_THAT(text_of(text), testing::StartsWith(pieces));
  EXPECT_NE(pieces, "");
  snug_destroy(trainer);
}

TEST(CPlanner, EstimatesAndSolves) {
  char* json = nullptr;
  ASSERT_EQ(snug_estimate(line_fit, &json), SNUG_DONE);
  EXPECT_THAT(text_of(json), HasSubstr("predicted_peak_bytes"));

  const char* graph = R"({"nodes": [{"name": "a", "size": 4, "cost": 1, "inputs": []},
    {"name": "b", "size": 1, "cost": 1, "inputs": ["a"]},
    {"name": "c", "size": 4, "cost": 1, "inputs": ["b"]},
    {"name": "d", "size": 1, "cost": 1, "inputs": ["c"]},
    {"name": "e", "size": 1, "cost": 1, "inputs": ["a", "d"]}]})";
  ASSERT_EQ(snug_solve(graph, 6, nullptr, 0.05, &json), SNUG_DONE);
  EXPECT_THAT(text_of(json), HasSubstr(R"(["a","b","c","d","a","e"])"));
  EXPECT_EQ(snug_solve(graph, 5, "auto", 0.05, &json), SNUG_DOES_NOT_FIT);
  EXPECT_EQ(snug_last_minimum_budget(), 6);
  EXPECT_EQ(json, nullptr);
}

static_assert(sizeof(snug_text_row) == 16 && sizeof(snug_generate_options) == 64 &&
              offsetof(snug_generate_options, on_token) == 40);
static_assert(sizeof(snug_array) == 32 && offsetof(snug_array, type) == 8 &&
              offsetof(snug_array, rank) == 12 && offsetof(snug_array, shape) == 16);
static_assert(sizeof(snug_weight) == 40 && offsetof(snug_weight, values) == 8 &&
              offsetof(snug_weight, count) == 16 && offsetof(snug_weight, rank) == 24);

}  // namespace
