// A host's trainer whose frozen matrices are quantised.
#include <algorithm>
#include <cmath>
#include <format>
#include <string>
#include <vector>

#include "language_models.hpp"

namespace snug {
namespace {

constexpr const char* frozen = "model.layers.0.mlp.up_proj.weight";
constexpr const char* adapter = "model.layers.0.self_attn.q_proj.lora_B.weight";

std::string quantized_json(const std::string& bits, const std::string& more = "") {
  std::string json = lora_json(more);
  return json.insert(json.find(R"("lora")"), std::format(R"("quantize": "{}", )", bits));
}

TEST(Quantized, ItComputesWithTheValuesThatAHostReads) {
  Trainer quantized({.json = quantized_json("int4")});
  Trainer wide({.json = lora_json()});
  EXPECT_NE(copies_of(quantized), copies_of(wide));
  for (const WeightInfo& weight : quantized.weight_list())
    wide.write_weight(weight.name, quantized.read_weight(weight.name).values);
  for (int step = 0; step < 2; ++step)
    EXPECT_EQ(quantized.step(some_rows()).loss, wide.step(some_rows()).loss);
  EXPECT_EQ(quantized.predict(HostArray{{1, 2}}).values, wide.predict(HostArray{{1, 2}}).values);
  EXPECT_EQ(quantized.generate("The", {.tokens = 8}).text,
            wide.generate("The", {.tokens = 8}).text);
}

TEST(Quantized, OnlyTheOtherWeightsHaveViews) {
  Trainer trainer({.json = quantized_json("int8"), .keep_gradients = true});
  trainer.step(some_rows());
  EXPECT_EQ(copy_of(trainer.weight(adapter)), trainer.read_weight(adapter).values);
  EXPECT_FALSE(gradients_of(trainer).empty());
  EXPECT_EQ(trainer.weights().size(), trainer.weight_list().size());
  EXPECT_TRUE(std::ranges::find(trainer.weights(), frozen, &Weight::name)->values.values.empty());
  EXPECT_ERROR(trainer.weight(frozen), "is quantised, so it has no view");
  EXPECT_ERROR(trainer.write_weight(frozen, trainer.read_weight(frozen).values), "load_weights");
}

TEST(Quantized, ItGoesOnExactlyFromASnapshotAndThroughNewPlans) {
  const Workspace folder;
  Trainer first({.json = quantized_json("int4")});
  first.step(some_rows());
  first.save(folder / "snapshot");
  const std::string offloading = quantized_json("int4", with_offload());
  Trainer second({.json = offloading});
  second.load(folder / "snapshot");
  second.set_budget(minimum_budget(offloading));
  EXPECT_EQ(second.step(some_rows()).loss, first.step(some_rows()).loss);
  EXPECT_EQ(copies_of(second), copies_of(first));

  Trainer wide({.json = lora_json()});
  EXPECT_ERROR(wide.load(folder / "snapshot"), R"(model.quantize was "int4", and is now absent)");
  wide.load_weights(folder / "snapshot");
}

TEST(Quantized, AModelBuiltInCppSavesTheWeightsThatItLoaded) {
  const Workspace folder;
  Model model = deep_mlp(40, 2);
  model.freeze("0.*");
  const Trainer source(model, {.json = R"({"seed": 1})"});
  source.save_weights(folder / "source");

  Trainer trainer(model, {.json = R"({"model": {"quantize": "int4"}})"});
  trainer.load_weights(folder / "source");
  EXPECT_NE(copies_of(trainer), copies_of(source));
  trainer.save_weights(folder / "saved");
  Trainer reader(model, {});
  reader.load_weights(folder / "saved");
  EXPECT_EQ(copies_of(reader), copies_of(source));
}

TEST(Quantized, ColumnsThatStandOutAreRoundedTheLeast) {
  constexpr Index rows = 400;
  constexpr Index width = 333;  // so pieces and blocks start anywhere in a row
  constexpr Index small = 7;
  constexpr Index peaked = 200;
  std::vector<float> values = noise({rows, width}).values;
  for (Index row = 0; row < rows; ++row) values[row * width + small] /= 4;
  values[peaked] = 20;

  const Workspace folder;
  Model model({width}, {layers::linear(rows), layers::linear(2)});
  model.freeze("0.weight");
  Trainer source(model, {});
  source.write_weight("0.weight", values);
  source.save_weights(folder / "source");
  const auto rounded_on = [&](int threads) {
    Trainer trainer(model, {.json = std::format(
                                R"({{"model": {{"quantize": "int4"}}, "threads": {}}})", threads)});
    trainer.load_weights(folder / "source");
    return trainer.read_weight("0.weight").values;
  };
  const std::vector<float> rounded = rounded_on(1);
  EXPECT_TRUE(rounded_on(3) == rounded);
  std::vector<double> errors(width);
  for (Index at = width; at < rows * width; ++at)
    errors[at % width] += std::pow(rounded[at] - values[at], 2);
  EXPECT_LT(errors[small], errors[100] / 20);
  EXPECT_LT(errors[peaked], errors[100] / 20);
}

}  // namespace
}  // namespace snug
