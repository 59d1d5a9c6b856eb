#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "expect_error.hpp"

import snug.verify;
import snug.schedule;

namespace snug {
namespace {

using enum Transfer::Kind;
using enum Transfer::When;

/// h = f(w); z = wait(); g = grad(h); w' = update(g, w). The weight and its gradient live in the
/// tier, and h goes there while z has its space.
class Transfers : public testing::Test {
 protected:
  Transfers() {
    problem.alignment = 8;
    problem.ops.add({.name = "f", .inputs = {w}, .outputs = {h}});
    problem.ops.add({.name = "wait", .outputs = {z}});
    problem.ops.add({.name = "grad", .inputs = {h}, .outputs = {g}});
    problem.ops.add(
        {.name = "update", .inputs = {g, w}, .outputs = {next_w}, .phase = Phase::Update});
    plan.offloading.slots[w] = plan.offloading.slots[next_w] = 0;
    plan.offloading.slots[g] = 8;
  }

  void check() const { VerifiedPlan::verify(problem, plan); }

  Problem problem;
  TensorId w = problem.tensors.add({"w", 8, TensorKind::Parameter, true});
  TensorId h = problem.tensors.add({"h", 8});
  TensorId z = problem.tensors.add({"z", 8});
  TensorId g = problem.tensors.add({"g", 8, TensorKind::Gradient, true});
  TensorId next_w = problem.tensors.add({"w", 8, TensorKind::Parameter, true, false, w});
  Plan plan{.steps = {{OpId{0}, {8}}, {OpId{1}, {8}}, {OpId{2}, {16}}, {OpId{3}, {24}}},
            .homes = Table<TensorId, std::optional<Bytes>>(5),
            .arena_bytes = 32,
            .offloading = {.transfers = {{Load, Always, w, 0, 0, 0, 0},
                                         {Store, Always, h, 8, 16, 1, 1},
                                         {Load, Always, h, 0, 16, 1, 2},
                                         {Load, Accumulating, g, 16, 8, 1, 2},
                                         {Load, Updating, w, 24, 0, 2, 3},
                                         {Store, Carrying, g, 16, 8, 3, 4},
                                         {Store, Updating, next_w, 24, 0, 4, 4}},
                           .slots = Table<TensorId, std::optional<Bytes>>(5),
                           .bytes = 24}};
  std::vector<Transfer>& transfers = plan.offloading.transfers;
};

TEST_F(Transfers, ASoundPlanPasses) {
  EXPECT_THAT(VerifiedPlan::verify(problem, plan).inputs(3), testing::ElementsAre(16, 24));
}

TEST_F(Transfers, NoneCanBeLeftOut) {
  const std::vector<Transfer> all = transfers;
  for (std::size_t index = 0; index < all.size(); ++index) {
    transfers = all;
    transfers.erase(transfers.begin() + static_cast<Index>(index));
    EXPECT_THROW(check(), InvalidPlan) << index;
  }
}

TEST_F(Transfers, NoneCanRunInFewerPasses) {
  for (Transfer& transfer : transfers)
    for (const Transfer::When when : {Accumulating, Updating, Carrying}) {
      const Transfer::When right = std::exchange(transfer.when, when);
      if (when == right) continue;
      EXPECT_THROW(check(), InvalidPlan) << &transfer - transfers.data();
      transfer.when = right;
    }
}

TEST_F(Transfers, AnOpWaitsForAStoreThatItOverwrites) {
  transfers[1].wait = 2;
  EXPECT_ERROR(check(), R"(writes over tensor "h" without waiting for its store)");
}

TEST_F(Transfers, AResultStaysWhereItWasWritten) {
  problem.tensors[h].result = true;
  EXPECT_ERROR(check(), "which is a result");
}

TEST_F(Transfers, TheArenaHasRoomToStageEachWeight) {
  plan.floor = plan.arena_bytes;
  EXPECT_ERROR(check(), R"(puts tensor "w" outside the arena)");
}

TEST_F(Transfers, AllEndWithTheProgram) {
  transfers[6].wait = 5;
  EXPECT_ERROR(check(), "comes before the end of a transfer");
}

TEST_F(Transfers, AStoreSparesOtherSlots) {
  transfers[1].slot = transfers[2].slot = 0;
  EXPECT_ERROR(check(), R"(loads tensor "w" from where it is not)");
  transfers[1].slot = 24;
  EXPECT_ERROR(check(), "outside the tier");
}

TEST_F(Transfers, NoneIsOutOfBoundsEvenIfItNeverRuns) {
  transfers.push_back({Store, static_cast<Transfer::When>(9), h, 32, 16, 4, 4});
  EXPECT_ERROR(check(), R"(puts tensor "h" outside the arena)");
  transfers.pop_back();
  plan.offloading.bytes = INT64_MIN;
  EXPECT_ERROR(check(), "outside the tier");
}

TEST_F(Transfers, AWeightWithASourceNeverChanges) {
  problem.tensors[w].has_source = true;
  EXPECT_ERROR(check(), "outside its part of it");
  plan.offloading.source_bytes = 8;
  EXPECT_ERROR(check(), R"(changes tensor "w", which has a source)");
}

TEST_F(Transfers, AnOpStreamsOnlyWhatItCanCut) {
  plan.offloading.tiled_steps = {{.step = 0, .units = {.weights = 1}, .streams = {{.input = w}}}};
  EXPECT_ERROR(check(), R"(streams tensor "w", which it needs whole)");
}

TEST(Segments, DoNotPartTheTermsOfAGradient) {
  Problem problem;
  const TensorId first = problem.tensors.add({"g", 8, TensorKind::Gradient, true});
  const TensorId both = problem.tensors.add({"g", 8, TensorKind::Gradient, true, false, first});
  problem.ops.add({.name = "one term", .outputs = {first}});
  problem.ops.add({.name = "another", .inputs = {first}, .outputs = {both}});
  Plan plan{.steps = {{OpId{0}, {0}}, {OpId{1}, {0}}},
            .homes = Table<TensorId, std::optional<Bytes>>(2, 0),
            .floor = 8,
            .arena_bytes = 8};
  VerifiedPlan::verify(problem, plan);
  plan.offloading = {.segment_starts = {1}, .sweep = 2};
  EXPECT_ERROR(VerifiedPlan::verify(problem, plan), R"(adds to tensor "g" in a later segment)");
}

TEST_F(Transfers, ALoadSparesWhatIsStillNeeded) {
  transfers[4].address = 0;
  EXPECT_ERROR(check(), R"(reads tensor "h" while it is offloaded)");
}

}  // namespace
}  // namespace snug
