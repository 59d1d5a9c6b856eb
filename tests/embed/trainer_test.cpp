#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "host_arrays.hpp"

import snug.textio;
import snug.weights;

namespace snug {
namespace {

using namespace layers;

HostArray first_rows(const data::Array& file, std::optional<Index> rows = {}) {
  HostArray array{{file.shape().extents().begin(), file.shape().extents().end()}};
  if (rows) {
    array.extents[0] = *rows;
    array = {array.extents};
  }
  file.read(0, std::span(array.values));
  return array;
}

TEST(Trainer, GradientsMatchPyTorch) {
  for (const char* name : {"mlp", "cnn", "gpt2", "mse", "bce"}) {
    SCOPED_TRACE(name);
    const auto folder = std::filesystem::path(SNUG_FIXTURES) / name;
    const data::Array x = data::open_npy(folder / "x.npy");
    std::string json = read_text(folder / "run.json", mib);
    json.insert(json.find(R"("shuffle")"), R"("sequence": )" + std::to_string(x.shape()[1]) + ",");
    const Workspace copy;
    std::filesystem::copy(folder / "start.safetensors", copy / "");

    Trainer trainer({.file = copy.write("run.json", json), .keep_gradients = true});
    const Index batch = trainer.next_batch();
    trainer.step(first_rows(x, batch), first_rows(data::open_npy(folder / "y.npy"), batch));
    const auto expected = data::open_safetensors(folder / "gradients.safetensors").tensors;
    for (const auto& [weight, gradient] : expected)
      EXPECT_THAT(copy_of(trainer.gradient(weight)), is_near(first_rows(gradient).values, 2e-5F));
  }
}

TEST(Trainer, ATiledTableIsOneArray) {
  for (const std::string tied : {"true", "false"})
    for (const bool own_loss : {false, true}) {
      const Trainer trainer({.json = R"({"model": {"type": "transformer", "config": {"model_type":
          "gpt2", "vocab_size": 5000, "n_embd": 4, "n_head": 1, "n_layer": 1, "n_positions": 3,
          "tie_word_embeddings": )" + tied +
                                     "}}}",
                             .keep_gradients = true,
                             .own_loss = own_loss});
      const char* name = tied == "true" ? "transformer.wte.weight" : "lm_head.weight";
      EXPECT_THAT(trainer.weight(name).shape, testing::ElementsAre(5000, 4));
      EXPECT_EQ(trainer.gradient(name).values.size(), 20'000);
    }
}

class Training : public testing::Test {
 protected:
  std::vector<float> after_steps(Trainer& trainer, int steps = 3) const {
    for (int step = 0; step < steps; ++step) trainer.step(x, y);
    return weights_of(trainer);
  }

  std::vector<float> trained(const TrainerOptions& options, int steps = 3) const {
    Trainer trainer(model, options);
    return after_steps(trainer, steps);
  }

  const Model model = deep_mlp();
  const HostArray x = noise({30, 16});
  const HostArray y = labels(30, 3);
};

TEST_F(Training, EveryStrategyAndOptionGivesTheSameBits) {
  const std::string json = micro_batches_of(8);
  const std::vector<float> expected = trained({.json = json});
  for (const char* strategy : {"all", "uniform", "sqrt", "cost_based", "adaptive", "optimal"})
    EXPECT_EQ(trained({.strategy = strategy, .json = json}), expected) << strategy;
  EXPECT_EQ(trained({.json = json, .keep_gradients = true}), expected);
  std::vector<std::byte> dirty(mib, std::byte{0xFF});
  EXPECT_EQ(trained({.json = json, .arena = std::span(dirty).subspan(3)}), expected);
}

TEST_F(Training, EvaluatingAndPredictingChangeNothing) {
  Trainer trainer(model, {.json = micro_batches_of(8), .keep_gradients = true});
  trainer.step(x, y);
  const std::vector<float> gradients = gradients_of(trainer);
  const HostArray many = noise({100, 16}, 1);
  const HostArray classes = labels(100, 3);
  const OwnedArray logits = trainer.predict(many);
  const Evaluation evaluation = trainer.evaluate(many, classes);
  EXPECT_EQ(gradients_of(trainer), gradients);
  EXPECT_EQ(after_steps(trainer, 2), trained({.json = micro_batches_of(8)}));

  ASSERT_THAT(logits.shape, testing::ElementsAre(100, 3));
  double loss = 0;
  for (Index row = 0; row < 100; ++row) {
    const float* scores = &logits.values[3 * row];
    loss += std::log(std::exp(scores[0]) + std::exp(scores[1]) + std::exp(scores[2])) -
            scores[static_cast<int>(classes.values[row])];
  }
  EXPECT_NEAR(evaluation.loss, loss / 100, 1e-5);
}

TEST_F(Training, AHostsOptimizerMatchesSnugs) {
  Trainer trainer(model, {.json = micro_batches_of(7), .own_optimizer = true});
  for (int step = 0; step < 3; ++step) {
    trainer.step(x, y);
    for (const auto& [name, weight, gradient] : trainer.weights())
      for (std::size_t i = 0; i < weight.values.size(); ++i)
        weight.values[i] -= 0.5F * gradient->values[i];
  }
  EXPECT_THAT(weights_of(trainer),
              is_near(trained({.json = R"({"optimizer": {"type": "sgd", "lr": 0.5}})"})));
}

TEST_F(Training, ASnapshotGoesOnExactlyAndWeightsStartAfresh) {
  const Workspace folder;
  const TrainerOptions options{.json = R"({"optimizer": {"warmup_steps": 5}})"};
  Trainer first(model, options);
  first.save(folder / "untrained");
  const std::vector<float> saved = after_steps(first, 2);
  first.save(folder / "snapshot");
  first.save_weights(folder / "weights");

  Trainer second(model, options);
  second.load(folder / "snapshot");
  EXPECT_EQ(second.statistics().steps, 2);
  EXPECT_EQ(after_steps(second), after_steps(first));
  second.load(folder / "weights");
  EXPECT_EQ(weights_of(second), saved);
  EXPECT_EQ(second.statistics().steps, 0);
  second.load(folder / "untrained");
  EXPECT_EQ(after_steps(second, 2), saved);
}

TEST_F(Training, AWrongCallChangesNothing) {
  const Workspace folder;
  Trainer(deep_mlp(8)).save_weights(folder / "other");
  Trainer trainer(model);
  const auto with = [](HostArray array, std::size_t at, float value) {
    array.values[at] = value;
    return array;
  };
  EXPECT_ERROR(trainer.step(noise({30, 15}), y), "shape [samples, 16], not [30, 15]");
  EXPECT_ERROR(trainer.step(noise({0, 16}), y), "at least one sample");
  EXPECT_ERROR(trainer.step({x, x}, y), "takes 1 input");
  EXPECT_ERROR(trainer.step(x, labels(29, 3)), "29 samples in the targets, but 30");
  EXPECT_ERROR(trainer.step(noise({33, 16}), labels(33, 3)), "batch is at most 32");
  EXPECT_ERROR(trainer.step(with(x, 479, std::nanf("")), y), "row 29 of the inputs has nan");
  for (const float wrong : {3.0F, -1.0F, 0.5F})
    EXPECT_ERROR(trainer.step(x, with(y, 4, wrong)), "row 4 of the targets");
  EXPECT_ERROR(trainer.forward(x), "own_loss");
  EXPECT_ERROR(trainer.weight("0.wieght"), R"(did you mean "0.weight"?)");
  EXPECT_ERROR(trainer.gradient("0.weight"), "keep_gradients");
  EXPECT_ERROR(trainer.load(folder / "other"), "but the model needs");
  EXPECT_ERROR(trainer.load(folder / "absent"), "No such file");
  EXPECT_THROW(trainer.set_budget(mib), BudgetError);
  EXPECT_ERROR(trainer.set_budget(std::numeric_limits<Bytes>::min()), "a budget cannot be");
  EXPECT_EQ(after_steps(trainer), trained({}));
}

TEST_F(Training, ALossThatIsNotFiniteUpdatesNoWeight) {
  for (const char* strategy : {"none", "sqrt"}) {
    Trainer trainer(model, {.strategy = strategy});
    trainer.weight("18.bias").values[0] = std::numeric_limits<float>::infinity();
    const std::vector<float> before = weights_of(trainer);
    EXPECT_ERROR(trainer.step(x, y), "the loss is not finite");
    EXPECT_EQ(weights_of(trainer), before);
  }
}

TEST_F(Training, ABatchWithNothingToCountChangesNothing) {
  Trainer trainer(model, {.keep_gradients = true});
  const std::vector<float> before = after_steps(trainer, 1);
  const StepResult result = trainer.step(x, HostArray{{30}, std::vector<float>(30, -100)});
  EXPECT_EQ(result.counted, 0);
  EXPECT_EQ(weights_of(trainer), before);
  EXPECT_THAT(gradients_of(trainer), testing::Each(0));
}

TEST_F(Training, ProgressIsReportedAndCancellingUpdatesNothing) {
  std::vector<Index> done;
  bool cancels = true;
  std::optional<Trainer> trainer;
  const auto progress = [&](Index count, Index samples) {
    done.push_back(count);
    EXPECT_EQ(samples, 30);
    EXPECT_ERROR(trainer->set_budget(gib), "in the middle of another call");
  };
  trainer.emplace(model, TrainerOptions{.json = micro_batches_of(8),
                                        .progress = progress,
                                        .cancelled = [&] { return cancels && done.size() == 3; }});
  EXPECT_THROW(trainer->step(x, y), Cancelled);
  cancels = false;
  EXPECT_EQ(after_steps(*trainer, 1), trained({.json = micro_batches_of(8)}, 1));
  EXPECT_THAT(done, testing::ElementsAre(8, 16, 24, 8, 16, 24, 30));
  EXPECT_EQ(trainer->statistics().samples, 30);
}

TEST_F(Training, AScheduleSetsTheBatchAndTheRate) {
  Trainer trainer(model, {.batch = 4, .json = R"({"optimizer": {"lr": 0.25}, "accumulation": {
      "schedule": "rules", "scale_lr": "linear",
      "options": {"rules": [{"after": 1, "batch": 12}]}}})"});
  for (const auto& [samples, rate] : {std::pair{4, 0.25}, {12, 0.75}}) {
    ASSERT_EQ(trainer.next_batch(), samples);
    EXPECT_EQ(trainer.step(noise({samples, 16}), labels(samples, 3)).learning_rate, rate);
  }
}

TEST_F(Training, AnEstimateIsThePlanAndTheExecutorAgrees) {
  const TrainerOptions options{.budget = gib, .strategy = "sqrt"};
  Trainer trainer(model, options);
  trainer.step(x, y);
  const PlanReport plan = estimate(model, options);
  EXPECT_EQ(to_json(plan), to_json(trainer.plan()));
  EXPECT_GT(plan.extra_compute, 0);
  EXPECT_LT(plan.predicted_peak, plan.plain_peak);
  EXPECT_TRUE(trainer.statistics().counters == plan.statistics.counters);
}

TEST_F(Training, BadOptionsAreNamed) {
  const auto make = [&](const TrainerOptions& options) { return Trainer(model, options); };
  std::vector<std::byte> small(4096);
  EXPECT_ERROR(make({.batch = 0}), "train.batch");
  EXPECT_ERROR(make({.strategy = "sqr"}), R"(did you mean "sqrt"?)");
  EXPECT_ERROR(make({.json = R"({"optimiser": {}})"}), R"(did you mean "optimizer"?)");
  EXPECT_ERROR(make({.json = R"({"optimizer": {"schedule": "cosine"}})"}), "needs train.steps");
  EXPECT_ERROR(make({.json = R"({"model": {}})"}), "a second model");
  EXPECT_ERROR(make({.json = "{}", .file = "run.json"}), "not both");
  EXPECT_ERROR(make({.arena = small}), "but the smallest plan needs");
  EXPECT_ERROR(Trainer(TrainerOptions{}), "model is required");
}

}  // namespace
}  // namespace snug
