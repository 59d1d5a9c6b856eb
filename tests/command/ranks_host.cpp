// Run on three ranks. Two of them train together, the third alone, and all must agree.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "host_arrays.hpp"

import snug;

namespace {

std::filesystem::path folder;

class Host : public testing::Test {
 protected:
  Host() {
    int world_rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_split(MPI_COMM_WORLD, world_rank == 0 ? 0 : 1, world_rank, &group);
    MPI_Comm_rank(group, &rank);
    MPI_Comm_size(group, &ranks);
  }
  ~Host() override { MPI_Comm_free(&group); }

  snug::Trainer make(const std::string& more = "") const {
    return snug::Trainer(
        {.json = R"({"threads": 1, "loss": "mse", "train": {"batch": 7}, )" + more + R"(
        "optimizer": {"type": "sgd", "lr": 0.1, "momentum": 0.9},
        "model": {"type": "sequential", "input": [2], "layers": [
          {"type": "linear", "out": 40}, {"type": "dropout"}, {"type": "linear", "out": 1}]}})",
         .communicator = static_cast<const void*>(&group)});
  }

  /// On this rank's turns of seven samples.
  snug::StepResult step(snug::Trainer& trainer, float scale = 1) const {
    std::vector<float> x;
    std::vector<float> y;
    for (int sample = rank; sample < 7; sample += ranks) {
      x.insert(x.end(), {scale * std::sin(static_cast<float>(sample)), 0.5F});
      y.push_back(static_cast<float>(sample % 2));
    }
    const auto count = static_cast<snug::Index>(y.size());
    return trainer.step({snug::HostArray{{count, 2}, x}}, snug::HostArray{{count, 1}, y});
  }

  static void expect_as_alone(const snug::Trainer& trainer) {
    const auto values = trainer.weight("0.weight").values;
    std::vector<float> alone(values.begin(), values.end());
    MPI_Bcast(alone.data(), static_cast<int>(alone.size()), MPI_FLOAT, 0, MPI_COMM_WORLD);
    EXPECT_THAT(alone, testing::Pointwise(testing::FloatNear(1e-6F), values));
  }

  MPI_Comm group = MPI_COMM_NULL;
  int rank = 0;
  int ranks = 0;
};

TEST_F(Host, RanksLearnWhatOneDoesAndResumeUnsharded) {
  snug::Trainer sharded = make(R"("memory": {"shard": true},)");
  EXPECT_EQ(sharded.plan().ranks, ranks);
  EXPECT_EQ(sharded.plan().sharded, ranks > 1);
  for (int update = 0; update < 3; ++update) EXPECT_EQ(step(sharded).counted, 7);
  const std::filesystem::path file = folder / std::to_string(ranks);
  sharded.save(file);

  snug::Trainer whole = make();
  whole.load(file);
  whole.set_budget((64 + rank) << 20);
  for (snug::Trainer* trainer : {&sharded, &whole}) {
    step(*trainer);
    expect_as_alone(*trainer);
  }
  EXPECT_TRUE(
      std::ranges::equal(whole.weight("0.weight").values, sharded.weight("0.weight").values));
}

TEST_F(Host, AFailureOnOneRankThrowsOnAllAndChangesNothing) {
  snug::Trainer trainer = make();
  const bool fails = rank == ranks - 1;
  EXPECT_THAT(
      [&] { step(trainer, fails ? 1e30F : 1); },
      testing::ThrowsMessage<snug::Error>(testing::HasSubstr(fails ? "loss" : "rank 1 failed")));
  step(trainer);
  expect_as_alone(trainer);
  if (ranks > 1) {
    EXPECT_THROW(make(rank == 0 ? R"("seed": 1,)" : ""), snug::Error);
  }
}

TEST_F(Host, ALoadThatFailsOnOneRankLetsNoneDrift) {
  snug::Trainer trainer = make();
  const std::filesystem::path early = folder / ("early" + std::to_string(ranks));
  const std::filesystem::path late = folder / ("late" + std::to_string(ranks));
  trainer.save(early);
  step(trainer);
  trainer.save(late);
  EXPECT_THROW(trainer.load(rank == ranks - 1 ? folder / "absent" : early), snug::Error);
  step(trainer);
  expect_as_alone(trainer);
  if (ranks == 1) return;
  EXPECT_THROW(trainer.load(rank == 0 ? early : late), snug::Error);
  EXPECT_THROW(step(trainer), snug::InputError);
  trainer.load(late);
  EXPECT_EQ(step(trainer).counted, 7);
}

TEST_F(Host, AViewOnOneRankDoesNotMakeTheRanksDiffer) {
  const std::string base = SNUG_FIXTURES "/pretrained/llama";
  snug::Trainer trainer({.json = R"({"model": {"type": "transformer", "lora": {}, "path": ")" +
                                 base + R"("}, "threads": 1})",
                         .communicator = static_cast<const void*>(&group)});
  if (rank == 0) EXPECT_FALSE(trainer.weights().empty());
  trainer.load_weights(base);
  EXPECT_GT(trainer.step({"The sea"}).counted, 0);
}

TEST_F(Host, PartialSumsAreNeverShown) {
  snug::Trainer trainer =
      make(R"("memory": {"shard": true}, "accumulation": {"schedule": "noise_scale"},)");
  step(trainer);
  EXPECT_EQ(trainer.weights()[0].gradient.has_value(), ranks == 1);
}

}  // namespace

int main(int argc, char** argv) {
  int threads = 0;
  // With fewer threads than the command has, so that sums that do not overlap are tested too.
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threads);
  testing::InitGoogleTest(&argc, argv);
  folder = argv[1];
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
