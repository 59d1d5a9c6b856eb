// A host uses a model that the command trained on a table.
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "host_arrays.hpp"

import snug.config;
import snug.ranks;
import snug.jobs;

namespace snug {
namespace {

using namespace layers;

class TrainedOnATable : public testing::Test {
 protected:
  TrainedOnATable() {
    std::string table = "mm,grams\n";
    for (int x = 170; x < 230; ++x)
      table += std::to_string(x) + "," + std::to_string(50 * x - 5800) + "\n";
    folder.write("t.csv", table);
    const auto run = folder.write("run.json", R"({"threads": 1, "loss": "mse",
        "model": {"type": "sequential", "input": [1], "layers": [{"type": "linear", "out": 1}]},
        "data": {"format": "csv", "path": "t.csv", "target": "grams"},
        "optimizer": {"type": "sgd", "lr": 0.3}, "train": {"steps": 30, "batch": 60}})");
    Ranks alone;
    train_run(config::load_run(run, {}), alone, {}, {});
  }

  const Workspace folder;
  const std::filesystem::path weights = folder / "run.out/model.safetensors";
  const Model model{{1}, {linear(1)}};
  const HostArray mm{{2, 1}, {180, 220}};
};

TEST_F(TrainedOnATable, ItTakesAndGivesTheTablesOwnUnitsAlsoAfterSaving) {
  Trainer first(model, {.json = R"({"loss": "mse"})"});
  first.load_weights(weights);
  first.save(folder / "snapshot");
  Trainer second(model, {.json = R"({"loss": "mse"})"});
  second.load(folder / "snapshot");
  for (Trainer* trainer : {&first, &second}) {
    EXPECT_THAT(trainer->predict(mm).values, is_near({3200, 5200}, 0.1F));
    EXPECT_NEAR(trainer->evaluate(mm, HostArray{{2, 1}, {3210, 5190}}).loss, 100, 1);
  }
}

TEST_F(TrainedOnATable, AHostMayStandardiseForItself) {
  Trainer trainer(model, {.json = R"({"loss": "mse", "data": {"standardize": false}})"});
  trainer.load_weights(weights);
  EXPECT_THAT(trainer.predict(HostArray{{1, 1}, {1}}).values, is_near({1}, 1e-3F));
}

TEST(TrainedOnCategories, ItTakesAnInputForEachCategoryAndFlag) {
  const Workspace folder;
  folder.write("t.csv", "mm,kind,grams\n100,a,10\n300,a,30\n100,b,15\n300,b,35\nNA,a,27\n");
  const auto run = folder.write("run.json", R"({"threads": 1, "loss": "mse",
      "model": {"type": "sequential", "input": [4], "layers": [{"type": "linear", "out": 1}]},
      "data": {"format": "csv", "path": "t.csv", "target": "grams"},
      "optimizer": {"type": "sgd", "lr": 0.3}, "train": {"steps": 200, "batch": 5}})");
  Ranks alone;
  train_run(config::load_run(run, {}), alone, {}, {});
  Trainer trainer(Model{{4}, {linear(1)}}, {.json = R"({"loss": "mse"})"});
  trainer.load_weights(folder / "run.out/model.safetensors");
  EXPECT_THAT(trainer.predict(HostArray{{2, 4}, {300, 0, 0, 1, 200, 1, 1, 0}}).values,
              is_near({35, 27}, 0.1F));
  EXPECT_THROW(trainer.predict(HostArray{{1, 2}, {300, 1}}), InputError);
}

TEST(Trainer, ALossOnLogitsIsNotGivenProbabilities) {
  const Model model({1}, {linear(1), sigmoid()});
  EXPECT_THROW(Trainer(model, {.json = R"({"loss": "bce_with_logits"})"}), InputError);
}

}  // namespace
}  // namespace snug
