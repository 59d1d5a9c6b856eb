// Snug against PyTorch, on what tests/reference/make_parity_fixtures.py writes.
#include <cmath>
#include <filesystem>
#include <map>
#include <span>

#include "rig.hpp"

import snug.ranks;
import snug.report;
import snug.weights;

namespace snug {
namespace {

TrainReport train_alone(const config::Run& run, TrainOptions options = {},
                        const Listener& listener = {}) {
  Ranks alone;
  return train_run(run, alone, options, listener);
}

using Weights = std::map<std::string, std::vector<double>>;

std::vector<double> values_of(const data::Array& array) {
  std::vector<double> values(array.shape().elements());
  array.read(0, std::span(values));
  return values;
}

Weights weights_in(const std::filesystem::path& file) {
  Weights weights;
  for (const auto& [name, array] : data::open_safetensors(file).tensors)
    weights[name] = values_of(array);
  return weights;
}

/// Within 1e-4 of each tensor's largest value. The floor is for what is truly zero.
void expect_match(const Weights& actual, const Weights& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, values] : expected) {
    double largest = 0;
    for (const double value : values) largest = std::max(largest, std::abs(value));
    ASSERT_EQ(actual.at(name).size(), values.size()) << name;
    for (std::size_t i = 0; i < values.size(); ++i)
      ASSERT_NEAR(actual.at(name)[i], values[i], 1e-4 * largest + 2e-7) << name << " at " << i;
  }
}

class Parity : public testing::TestWithParam<const char*> {
 protected:
  static std::filesystem::path fixture(const char* file) {
    return std::filesystem::path(SNUG_FIXTURES) / GetParam() / file;
  }

  config::Run configured(std::vector<std::string> overrides) const {
    overrides.push_back("output.dir=" + (folder / "out").string());
    return config::load_run(fixture("run.json"), overrides);
  }
  Weights trained() const { return weights_in(folder / "out/model.safetensors"); }

  Workspace folder;
};

TEST_P(Parity, EveryGradientMatches) {
  // One plain step, so long that the starting weight's rounding is lost in it.
  constexpr double step = 4096;
  train_alone(configured(
      {R"(optimizer={"type": "sgd", "lr": 4096})", "train.steps=1", "data.validation=null"}));
  const Weights start = weights_in(fixture("start.safetensors"));
  Weights gradients = trained();
  for (auto& [name, values] : gradients)
    std::ranges::transform(start.at(name), values, values.begin(),
                           [](double from, double to) { return (from - to) / step; });

  const Weights expected = weights_in(fixture("gradients.safetensors"));
  std::erase_if(gradients, [&](const auto& entry) { return !expected.contains(entry.first); });
  expect_match(gradients, expected);
}

TEST_P(Parity, TenUpdatesMatch) {
  std::vector<double> losses;
  const config::Run run = configured({});
  const TrainReport report = train_alone(
      run, {}, {.updated = [&](const UpdateReport& update) { losses.push_back(*update.loss); }});
  expect_match(trained(), weights_in(fixture("final.safetensors")));
  losses.push_back(report.validation->loss);
  expect_match({{"losses", losses}},
               {{"losses", values_of(data::open_npy(fixture("losses.npy")))}});
  EXPECT_NEAR(evaluate_run(run, std::nullopt).result.loss, losses.back(), 1e-6);
}

TEST_P(Parity, AnyNumberOfThreadsGivesPyTorchsWeights) {
  for (const std::string threads : {"1", "3", "8"}) {
    train_alone(configured({"threads=" + threads}), {.overwrite = true});
    expect_match(trained(), weights_in(fixture("final.safetensors")));
  }
}

INSTANTIATE_TEST_SUITE_P(PyTorch, Parity,
                         testing::Values("mlp", "cnn", "gpt2", "mse", "bce", "adafactor",
                                         "adafactor_tiles", "lion"),
                         [](const auto& test) { return test.param; });

class SplitParity : public Parity {};

TEST_P(SplitParity, MicroBatchesGiveTheWholeBatchsWeights) {
  for (const std::string size : {"1", "2"}) {
    train_alone(configured({"accumulation.micro_batch=" + size, "checkpointing.strategy=sqrt",
                            "threads=3"}),
                {.overwrite = true});
    expect_match(trained(), weights_in(fixture("final.safetensors")));
  }
}

INSTANTIATE_TEST_SUITE_P(PyTorch, SplitParity,
                         testing::Values("mlp", "gpt2", "bce", "adafactor_tiles"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace snug
