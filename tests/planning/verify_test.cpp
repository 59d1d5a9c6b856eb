#include <optional>
#include <utility>
#include <vector>

#include "expect_error.hpp"

import snug.pack;
import snug.schedule;
import snug.verify;

namespace snug {
namespace {

/// h = f(x, w); y = relu(h), perhaps in place; g = grad(y, x), with scratch; w' = update(g, w).
class Verifier : public testing::Test {
 protected:
  Verifier() {
    problem.alignment = 8;
    problem.ops.add({.name = "f", .inputs = {x, w}, .outputs = {h}});
    problem.ops.add({.name = "relu", .inputs = {h}, .outputs = {y}, .in_place = {{0, 0}}});
    problem.ops.add({.name = "grad", .inputs = {y, x}, .outputs = {g}, .scratch = 16});
    problem.ops.add({.name = "update", .inputs = {g, w}, .outputs = {next_w}, .once = true});
    plan = place(problem, baseline(problem), {.reuse = false, .in_place = false});
  }

  void check() const { VerifiedPlan::verify(problem, plan); }
  void check_order(const std::vector<int>& ops) const {
    Schedule schedule;
    for (const int op : ops) schedule.push_back(static_cast<OpId>(op));
    verify_order(problem, schedule);
  }
  Bytes& output(std::size_t step) { return plan.steps[step].outputs[0]; }

  Problem problem;
  TensorId w = problem.tensors.add({"w", 16, TensorKind::Parameter, true});
  TensorId x = problem.tensors.add({"x", 16, TensorKind::Input});
  TensorId h = problem.tensors.add({"h", 16});
  TensorId y = problem.tensors.add({.name = "y", .bytes = 16, .result = true});
  TensorId g = problem.tensors.add({"g", 16});
  TensorId next_w = problem.tensors.add({"w", 16, TensorKind::Parameter, true, false, w});
  Plan plan;
};

TEST_F(Verifier, AcceptsASoundPlanAndResolvesItsInputs) {
  output(1) = output(0);
  EXPECT_THAT(VerifiedPlan::verify(problem, plan).inputs(2),
              testing::ElementsAre(output(0), plan.homes[x]));
  EXPECT_NO_THROW(check_order({0, 1, 0, 1, 2, 3}));
}

TEST_F(Verifier, RefusesAProblemThatIsMalformed) {
  const Problem sound = problem;
  const auto check_and_restore = [&] { VerifiedPlan::verify(std::exchange(problem, sound), plan); };
  problem.alignment = 0;
  EXPECT_ERROR(check_and_restore(), "alignment is not above 0");
  problem.tensors[h].bytes = -8;
  EXPECT_ERROR(check_and_restore(), R"(tensor "h" has a negative size)");
  problem.tensors[h].replaces = TensorId{6};
  EXPECT_ERROR(check_and_restore(), R"(tensor "h" replaces one that does not exist)");
  problem.ops[OpId{0}].scratch = -8;
  EXPECT_ERROR(check_and_restore(), R"("f" has negative scratch)");
  problem.ops[OpId{0}].inputs[1] = TensorId{6};
  EXPECT_ERROR(check_and_restore(), R"("f" names a tensor that does not exist)");
  problem.ops[OpId{0}].outputs[0] = TensorId{6};
  EXPECT_ERROR(check_and_restore(), R"("f" names a tensor that does not exist)");
  problem.ops.add({.name = "idle"});
  EXPECT_ERROR(check_and_restore(), R"("idle" never runs)");
}

TEST_F(Verifier, RefusesAWrongOrder) {
  EXPECT_ERROR(check_order({1, 0, 2, 3}), R"(reads tensor "h" before it is computed)");
  EXPECT_ERROR(check_order({0, 9}), "there are only 4");
}

TEST_F(Verifier, GuardsInputs) {
  output(1) = *plan.homes[x];
  EXPECT_ERROR(check(), R"(reads tensor "x" after it was overwritten)");
}

TEST_F(Verifier, RefusesAShiftedInPlaceWrite) {
  output(0) = plan.arena_bytes;
  output(1) = output(0) + 8;
  plan.arena_bytes += 32;
  EXPECT_ERROR(check(), R"(writes tensor "y" over tensor "h", which it reads)");
}

TEST_F(Verifier, RefusesScratchOverAnOperand) {
  plan.steps[2].scratch = output(1);
  EXPECT_ERROR(check(), R"(puts its scratch over tensor "y")");
  plan.steps[2].scratch = output(2);
  EXPECT_ERROR(check(), R"(puts its scratch over tensor "g")");
}

TEST_F(Verifier, GuardsPersistentTensors) {
  const Bytes apart = std::exchange(output(1), *plan.homes[w]);
  EXPECT_ERROR(check(), R"(over tensor "w", which must last)");
  output(1) = apart;
  output(3) = output(0);
  EXPECT_ERROR(check(), R"(moves tensor "w")");
  plan.homes[x] = plan.homes[w];
  EXPECT_ERROR(check(), R"(puts tensor "x" over tensor "w")");
}

TEST_F(Verifier, GuardsResults) {
  plan.steps.insert(plan.steps.begin() + 3, {OpId{0}, {output(1)}});
  EXPECT_ERROR(check(), R"(the end of the program reads tensor "y" after it was overwritten)");
}

TEST_F(Verifier, RefusesAddressesOutsideTheArenaOrMisaligned) {
  for (const Bytes address : {Bytes{-8}, plan.arena_bytes - 8, Bytes{INT64_MAX}}) {
    output(0) = address;
    EXPECT_ERROR(check(), R"(puts tensor "h" outside the arena)");
  }
  output(0) = 20;
  EXPECT_ERROR(check(), R"(misaligns tensor "h")");
}

}  // namespace
}  // namespace snug
