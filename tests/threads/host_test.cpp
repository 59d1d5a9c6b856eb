// Snug as a guest in its host's process.
#include <omp.h>

#include <cfenv>
#include <csignal>
#include <future>
#include <limits>
#include <memory_resource>
#include <string>
#include <vector>

#include "host_arrays.hpp"

namespace snug {
namespace {

using namespace layers;

std::vector<float> train(unsigned seed) {
  const Model model({3, 12, 12}, {conv2d(8, 3), batch_norm(), relu(), flatten(), dropout(),
                                  linear(128), gelu(), linear(3)});
  Trainer trainer(model, {.batch = 64,
                          .strategy = "sqrt",
                          .json = R"({"threads": 2, "seed": )" + std::to_string(seed) + "}"});
  const HostArray x = noise({64, 3, 12, 12}, seed);
  for (int step = 0; step < 6; ++step) {
    trainer.step(x, labels(64, 3));
    trainer.predict(x);
    if (step == 2) trainer.set_budget(gib);
  }
  return weights_of(trainer);
}

TEST(Threads, TwoTrainersRunOnTwoThreads) {
  auto other = std::async(std::launch::async, train, 1);
  const std::vector<float> mine = train(2);
  EXPECT_EQ(other.get(), train(1));
  EXPECT_EQ(mine, train(2));
}

TEST(Threads, TwoThreadsShareAPool) {
  BufferPool pool;
  const auto borrow = [&] {
    for (int size = 1; size <= 500; ++size)
      EXPECT_EQ(std::pmr::vector<int>(size, size, &pool)[0], size);
  };
  auto other = std::async(std::launch::async, borrow);
  borrow();
  other.get();
  EXPECT_EQ(pool.statistics().hits + pool.statistics().misses, 1000);
}

TEST(Threads, ItsSettingsAreLeftAloneAndNothingIsPrinted) {
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (int number = 1; number < 32; ++number) {
      struct sigaction action{};
      sigaction(number, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  const auto before = handlers();
  const int threads = omp_get_max_threads();
  omp_set_num_threads(3);
  std::fesetround(FE_UPWARD);
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  train(0);
  EXPECT_EQ(testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr(), "");

  const volatile float tiny = std::numeric_limits<float>::min();
  EXPECT_GT(tiny / 4, 0) << "denormals are flushed";
  const volatile float one = 1;
  EXPECT_GT(one + tiny, 1) << "the rounding changed";
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(omp_get_max_threads(), 3);
  omp_set_num_threads(threads);
  EXPECT_EQ(handlers(), before);
}

}  // namespace
}  // namespace snug
