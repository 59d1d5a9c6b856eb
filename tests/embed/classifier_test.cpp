// A host's classifiers and embedding models.
#include <filesystem>
#include <format>
#include <string>
#include <vector>

#include "host_arrays.hpp"

namespace snug {
namespace {

/// `data` is a file of the fixtures, or empty.
TrainerOptions options_for(const std::string& model, const std::string& data = "") {
  const std::string folder = SNUG_FIXTURES "/classifiers/";
  const std::string source =
      data.empty()
          ? "{}"
          : std::format(R"({{"format": "{}", "path": "{}", "validation": {{"path": "{}"}}}})",
                        data.ends_with("jsonl") ? "jsonl" : "images", folder + data, folder + data);
  return {
      .json = std::format(R"({{"threads": 2, "train": {{"batch": 6}}, "optimizer": {{"lr": 0.01}},
              "model": {{"type": "transformer", "path": "{}"}}, "data": {}}})",
                          folder + model, source),
      .read_data = !data.empty()};
}

TEST(HostClassifier, LeavesOutThePaddingOfItsArrays) {
  Trainer trainer(options_for("bert"));
  const std::vector<float> alone = trainer.predict(HostArray{{1, 3}, {2, 9, 3}}).values;
  const HostArray padded{{2, 5}, {2, 9, 3, 0, 0, 2, 7, 8, 9, 3}};
  const OwnedArray both = trainer.predict(padded);
  EXPECT_EQ(both.shape, (std::vector<Index>{2, 3}));
  EXPECT_EQ(std::vector(both.values.begin(), both.values.begin() + 3), alone);

  const HostArray classes{{2}, {0, 2}};
  for (int step = 0; step < 30; ++step) trainer.step(padded, classes);
  EXPECT_EQ(trainer.evaluate(padded, classes).accuracy, 1);
}

TEST(HostClassifier, LearnsFromTheRunsTextsPairsAndPictures) {
  for (const TrainerOptions& options :
       {options_for("distilbert", "labelled.jsonl"), options_for("vit", "pictures"),
        options_for("bert.mean", "triplets.jsonl")}) {
    const Workspace folder;
    Trainer trainer(options);
    const double before = trainer.evaluate().loss;
    for (int step = 0; step < 10; ++step) EXPECT_EQ(trainer.step().counted, 6);
    EXPECT_LT(trainer.evaluate().loss, before);
    trainer.save(folder / "snapshot");
    Trainer resumed(options);
    resumed.load(folder / "snapshot");
    EXPECT_EQ(resumed.step().loss, trainer.step().loss);
  }
}

TEST(HostEmbedding, GivesVectorsForArraysButDoesNotLearnFromThem) {
  Trainer trainer(options_for("bert.mean", "triplets.jsonl"));
  const HostArray ids{{1, 3}, {2, 9, 3}};
  EXPECT_EQ(trainer.predict(ids).shape, (std::vector<Index>{1, 12}));
  EXPECT_THROW(trainer.step(ids, HostArray{{1}, {0}}), InputError);
  EXPECT_THROW(Trainer{options_for("bert.mean")}, InputError);
}

}  // namespace
}  // namespace snug
