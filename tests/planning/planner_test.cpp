// The search over strategies and micro-batch sizes.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "sample_problems.hpp"

import snug.planner;

namespace snug {
namespace {

/// A random model, whose activations and costs grow with the micro-batch; each op has a fixed cost
/// too, so that a smaller micro-batch is slower.
PlanRequest request_for(std::uint64_t seed, std::optional<Index> micro_batch) {
  const auto workload = [model = random_model_problem(RandomKey(seed), 10)](Index samples) {
    Problem problem = model;
    for (const TensorId id : problem.tensors.ids())
      if (problem.tensors[id].kind == TensorKind::Activation) problem.tensors[id].bytes *= samples;
    for (const OpId id : problem.ops.ids())
      if (problem.ops[id].phase != Phase::Update)
        problem.ops[id].cost *= static_cast<double>(samples + 1);
    return Workload{problem};
  };
  return {.workload = workload, .batch = 6, .micro_batch = micro_batch, .effort = 0.01};
}

Outcome plan(PlanRequest request, Bytes budget) {
  static const Catalog catalog;
  request.budget = budget;
  return find_plan(catalog, request);
}

TEST(Auto, RecomputesNothingWithRoomToSpare) {
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    const Outcome outcome = plan(request_for(seed, std::nullopt), gib * gib);
    EXPECT_EQ(outcome.choice.strategy, "none");
    EXPECT_EQ(outcome.choice.micro_batch, 6);
    EXPECT_FALSE(outcome.choice.recomputes());
  }
}

TEST(Auto, FitsFromItsMinimumUpAndGetsNoSlower) {
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    const PlanRequest request =
        request_for(seed, seed % 2 == 0 ? std::optional<Index>(6) : std::nullopt);
    const Outcome refusal = plan(request, 0);
    ASSERT_FALSE(refusal.fits);
    const Bytes least = refusal.choice.bytes;
    const Bytes most = plan(request, gib * gib).choice.bytes;

    double fastest = std::numeric_limits<double>::infinity();
    for (Index step = 0; step <= 10; ++step) {
      const Bytes budget = least + (most - least) * step * step / 100;
      const Choice choice = plan(request, budget).choice;
      EXPECT_LE(choice.bytes, budget) << seed;
      EXPECT_LE(choice.cost, 1.01 * fastest) << seed << " at " << budget;
      EXPECT_NO_THROW(VerifiedPlan::verify(choice.workload.problem, choice.plan));
      fastest = std::min(fastest, choice.cost);
    }
    EXPECT_LT(fastest, refusal.choice.cost);
  }
}

TEST(Named, ReportsOneMinimumForEveryBudgetBelowIt) {
  for (const char* name : {"adaptive", "cost_based", "optimal"}) {
    PlanRequest request = request_for(1, 6);
    request.strategy = name;
    const Bytes least = plan(request, 0).choice.bytes;
    EXPECT_TRUE(plan(request, least).fits) << name;
    for (const Bytes budget : {least / 2, least - least / 8, least - 1})
      if (const Outcome outcome = plan(request, budget); !outcome.fits) {
        EXPECT_EQ(outcome.choice.bytes, least) << name;
      }
  }
}

TEST(Peak, OfAScheduleIsThatOfItsBuffers) {
  for (std::uint64_t seed = 0; seed < 32; ++seed) {
    const Problem problem = random_model_problem(RandomKey(seed), 10);
    const Schedule schedule = schedule_keeping(problem, std::vector<std::uint32_t>{3, 7});
    const Sharing sharing{(seed & 1) != 0, (seed & 2) != 0, (seed & 4) != 0, (seed & 8) != 0};
    EXPECT_EQ(peak_of(problem, schedule, sharing),
              peak_of(lifetimes_of(problem, schedule, sharing).buffers));
  }
}

TEST(Reordering, UpdatesEachWeightAsSoonAsItsGradientIsComplete) {
  const Problem problem = mlp_problem(8, false);
  const Schedule order = reordered(problem, baseline(problem));
  verify_order(problem, order);
  const auto position = [&](Phase phase) {
    return std::ranges::find(order, phase, [&](OpId op) { return problem.ops[op].phase; });
  };
  EXPECT_TRUE(std::any_of(position(Phase::Update), order.end(),
                          [&](OpId op) { return problem.ops[op].phase == Phase::Backward; }));
  EXPECT_LT(peak_of(lifetimes_of(problem, order).buffers),
            peak_of(lifetimes_of(problem, baseline(problem)).buffers));
}

}  // namespace
}  // namespace snug
