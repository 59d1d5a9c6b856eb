// Each kind of damage is done to many sound plans, and the verifier must name the fault.
#include <algorithm>
#include <cstddef>
#include <format>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "expect_error.hpp"
#include "mutants.hpp"

namespace snug {
namespace {

/// Damages the plan at a step and returns what the refusal must say; nothing if it cannot there.
using Damage = std::optional<std::string> (*)(Mutant& mutant, Index step);

void expect_to_be_caught(Damage damage, bool is_cut = false) {
  constexpr Index most_for_a_plan = 8;
  Index caught = 0;
  Index plans = 0;
  for (Index seed = 0; seed < 48; ++seed) {
    const Problem problem = is_cut ? cut_problem(seed) : named_problem(seed);
    const Mutant sound(problem, is_cut ? cut_plan(problem, seed) : sound_plan(problem, seed));
    const Index before = caught;
    const Index first = draw(RandomKey(seed).fork("first"), 0, sound.steps() - 1);
    for (Index i = 0; i < sound.steps() && caught - before < most_for_a_plan; ++i) {
      Mutant mutant = sound;
      const auto fault = damage(mutant, (first + i) % sound.steps());
      if (!fault) continue;
      ASSERT_THAT([&] { VerifiedPlan::verify(problem, mutant.plan); },
                  testing::ThrowsMessage<InvalidPlan>(testing::HasSubstr(*fault)))
          << "seed " << seed;
      ++caught;
    }
    plans += caught > before ? 1 : 0;
  }
  std::cout << caught << " mutants of " << plans << " plans were caught\n";
  EXPECT_GE(caught, 100);
  EXPECT_GE(plans, 20);
}

std::string lost(const Mutant& mutant, Index step, TensorId id) {
  return std::format(R"(step {} ("{}") reads {} after it was overwritten)", step,
                     mutant.op(step).name, mutant.name(id));
}

/// An output lands on the last bytes of a tensor that a later step needs.
std::optional<std::string> overlap(Mutant& mutant, Index step) {
  if (!mutant.is_plain(mutant.op(step).outputs[0])) return {};
  for (Index writer = step - 1; writer >= 0; --writer) {
    const TensorId victim = mutant.op(writer).outputs[0];
    const auto reader = mutant.next_read(victim, step);
    if (!reader || !mutant.is_plain(victim) || mutant.reads(step, victim) ||
        mutant.last_write(victim, step + 1) != writer)
      continue;
    mutant.output(step) = mutant.set_apart(writer) + mutant.bytes(victim) - alignment;
    return lost(mutant, *reader, victim);
  }
  return {};
}

/// A step runs again once the space of its input has gone to another tensor.
std::optional<std::string> read_after_free(Mutant& mutant, Index step) {
  const TensorId input = mutant.op(step).inputs[0];
  if (!repeatable(mutant.problem(), mutant.op(step)) || !mutant.is_plain(input)) return {};
  for (Index later = step + 1; later < mutant.steps(); ++later) {
    if (mutant.last_write(input, later + 1) > step) return {};
    if (mutant.output(later) != mutant.input(step, 0)) continue;
    if (mutant.op(later).phase == Phase::Update) return {};
    mutant.repeat(step, later + 1);
    return lost(mutant, later + 1, input);
  }
  return {};
}

std::optional<std::string> missing_op(Mutant& mutant, Index step) {
  const Problem::Op& op = mutant.op(step);
  mutant.remove(mutant.plan.steps[step].op);
  for (Index later = 0; later < mutant.steps(); ++later)
    for (const TensorId input : mutant.op(later).inputs)
      if (std::ranges::count(op.outputs, input) > 0)
        return std::format("reads {} before it is computed", mutant.name(input));
  return std::format(R"("{}" never runs)", op.name);
}

std::optional<std::string> side_effect_twice(Mutant& mutant, Index step) {
  const Problem::Op& op = mutant.op(step);
  if (!op.once) return {};
  const Index again = draw(RandomKey(step), step + 1, mutant.steps());
  mutant.repeat(step, again);
  return std::format(R"(step {} runs "{}" again, which would change {} twice)", again, op.name,
                     mutant.name(op.outputs[0]));
}

/// Puts a step's output where its first input is. False if either is not free to move.
bool write_in_place(Mutant& mutant, Index step) {
  const Problem::Op& op = mutant.op(step);
  const Index writer = mutant.last_write(op.inputs[0], step);
  if (writer < 0 || !mutant.is_plain(op.inputs[0]) || !mutant.is_plain(op.outputs[0])) return false;
  mutant.output(step) = mutant.set_apart(writer);
  return true;
}

std::optional<std::string> in_place_unasked(Mutant& mutant, Index step) {
  const Problem::Op& op = mutant.op(step);
  if (!op.in_place.empty() || !write_in_place(mutant, step)) return {};
  return std::format("writes {} over {}, which it reads", mutant.name(op.outputs[0]),
                     mutant.name(op.inputs[0]));
}

std::optional<std::string> in_place_too_soon(Mutant& mutant, Index step) {
  const Problem::Op& op = mutant.op(step);
  const auto reader = mutant.next_read(op.inputs[0], step);
  if (op.in_place.empty() || !reader || !write_in_place(mutant, step)) return {};
  return lost(mutant, *reader, op.inputs[0]);
}

std::optional<std::string> recomputation_after_update(Mutant& mutant, Index step) {
  const Problem::Op& op = mutant.op(step);
  const TensorId weight = op.inputs.back();
  if (op.phase != Phase::Forward || mutant.problem().tensors[weight].kind != TensorKind::Parameter)
    return {};
  Index update = step;
  while (mutant.op(update).phase != Phase::Update || !mutant.reads(update, weight)) ++update;
  mutant.repeat(step, update + 1);
  return std::format(R"(step {} ("{}") reads {} after "{}" changed it)", update + 1, op.name,
                     mutant.name(weight), mutant.op(update).name);
}

std::optional<std::string> read_before_load(Mutant& mutant, Index step) {
  for (Transfer& transfer : mutant.plan.offloading.transfers) {
    if (transfer.kind != Transfer::Kind::Load || transfer.wait != step ||
        !mutant.reads(step, transfer.tensor))
      continue;
    ++transfer.wait;
    return std::format(R"(step {} ("{}") reads {} without waiting for its load)", step,
                       mutant.op(step).name, mutant.name(transfer.tensor));
  }
  return {};
}

TiledStep* tiled_at(Mutant& mutant, Index step) {
  return const_cast<TiledStep*>(mutant.plan.offloading.tiled_step(step));
}

std::optional<std::string> tiles_over_scratch(Mutant& mutant, Index step) {
  TiledStep* tiled = tiled_at(mutant, step);
  if (!tiled || tiled->streams.back().window == 0) return {};
  tiled->streams.back().window -= alignment;
  return std::format("puts the tiles of {} over other scratch",
                     mutant.name(tiled->streams.back().tensor()));
}

std::optional<std::string> one_tile(Mutant& mutant, Index step) {
  TiledStep* tiled = tiled_at(mutant, step);
  if (!tiled) return {};
  const TensorId id = tiled->streams[0].tensor();
  tiled->units[mutant.op(step).cut_of(id)->axis] = mutant.bytes(id) / alignment;
  return std::format("streams {} in fewer than two tiles", mutant.name(id));
}

std::optional<std::string> stream_left_out(Mutant& mutant, Index step) {
  TiledStep* tiled = tiled_at(mutant, step);
  if (!tiled || tiled->streams.size() > 1 || tiled->streams[0].output) return {};
  const TensorId id = *tiled->streams[0].input;
  if (std::ranges::count(mutant.plan.offloading.transfers, id, &Transfer::tensor) > 0)
    return {};  // the arena may still have a good copy
  std::erase_if(mutant.plan.offloading.tiled_steps,
                [&](const TiledStep& each) { return each.step == step; });
  return std::format(R"(step {} ("{}") reads {} while it is offloaded)", step, mutant.op(step).name,
                     mutant.name(id));
}

std::optional<std::string> stream_from_elsewhere(Mutant& mutant, Index step) {
  TiledStep* tiled = tiled_at(mutant, step);
  if (!tiled || !tiled->streams[0].input) return {};
  tiled->streams[0].slot += alignment;
  return std::format(R"(step {} ("{}"))", step, mutant.op(step).name);
}

/// Each micro-batch has its own activation, which only the first or the last would then move.
std::optional<std::string> activation_moved_once(Mutant& mutant, Index step) {
  for (Transfer& transfer : mutant.plan.offloading.transfers) {
    if (!mutant.plan.offloading.is_layer_major() || transfer.wait != step ||
        mutant.problem().tensors[transfer.tensor].persistent)
      continue;
    transfer.once_a_sweep = true;
    return mutant.name(transfer.tensor);
  }
  return {};
}

/// A weight's space is given away after its last use, as if no further micro-batch needed it.
std::optional<std::string> weight_lost_in_a_sweep(Mutant& mutant, Index step) {
  const Offloading& offloading = mutant.plan.offloading;
  const std::vector<Segment> segments = offloading.segments(mutant.steps());
  const Segment segment = *std::ranges::upper_bound(segments, step, {}, &Segment::upper);
  const TensorId output = mutant.op(step).outputs[0];
  if (!mutant.is_plain(output) || mutant.op(segment.upper - 1).phase != Phase::Forward) return {};
  for (std::size_t index = segment.first_transfer; index < segment.transfer_end; ++index) {
    const Transfer held = offloading.transfers[index];
    if (!held.once_a_sweep || held.kind != Transfer::Kind::Load || held.wait >= step ||
        mutant.problem().tensors[held.tensor].kind != TensorKind::Parameter ||
        mutant.reads(step, held.tensor) ||
        mutant.next_read(held.tensor, step).value_or(segment.upper) < segment.upper)
      continue;
    const Bytes apart = mutant.set_apart(step);
    mutant.plan.offloading.transfers[index].address = apart;
    return std::format("reads {} while it is offloaded", mutant.name(held.tensor));
  }
  return {};
}

/// What a micro-batch leaves in the arena is not there for it in the next segment.
std::optional<std::string> boundary_without_transfers(Mutant& mutant, Index step) {
  Offloading& offloading = mutant.plan.offloading;
  const TensorId input = mutant.op(step).inputs[0];
  if (!offloading.is_layer_major() || step == 0 || !mutant.writes(step - 1, input) ||
      !mutant.is_plain(input) || mutant.op(step).phase == Phase::Update)
    return {};
  std::vector<Index>& starts = offloading.segment_starts;
  starts.insert(std::ranges::upper_bound(starts, step), step);
  const Segment earlier =
      offloading.segments(mutant.steps())[std::ranges::find(starts, step) - starts.begin()];
  for (std::size_t index = earlier.first_transfer; index < earlier.transfer_end; ++index)
    offloading.transfers[index].wait = std::min(offloading.transfers[index].wait, step);
  return std::format(R"(step {} ("{}") reads {})", step, mutant.op(step).name, mutant.name(input));
}

TEST(Mutation, TilesOverOtherScratch) { expect_to_be_caught(tiles_over_scratch, true); }
TEST(Mutation, AStreamOfOneTile) { expect_to_be_caught(one_tile, true); }
TEST(Mutation, AStreamLeftOut) { expect_to_be_caught(stream_left_out, true); }
TEST(Mutation, AStreamFromAnotherSlot) { expect_to_be_caught(stream_from_elsewhere, true); }
TEST(Mutation, AnActivationMovedOnceASweep) { expect_to_be_caught(activation_moved_once, true); }
TEST(Mutation, AWeightLostInASweep) { expect_to_be_caught(weight_lost_in_a_sweep, true); }
TEST(Mutation, ABoundaryWithoutTransfers) { expect_to_be_caught(boundary_without_transfers, true); }
TEST(Mutation, AnOverlap) { expect_to_be_caught(overlap); }
TEST(Mutation, AReadAfterFree) { expect_to_be_caught(read_after_free); }
TEST(Mutation, AMissingOp) { expect_to_be_caught(missing_op); }
TEST(Mutation, ASideEffectRunTwice) { expect_to_be_caught(side_effect_twice); }
TEST(Mutation, AnInPlaceWriteThatTheOpDoesNotAllow) { expect_to_be_caught(in_place_unasked); }
TEST(Mutation, AnInPlaceWriteOverWhatIsStillNeeded) { expect_to_be_caught(in_place_too_soon); }
TEST(Mutation, ARecomputationAfterTheUpdate) { expect_to_be_caught(recomputation_after_update); }
TEST(Mutation, AReadBeforeItsLoadCompletes) { expect_to_be_caught(read_before_load); }

}  // namespace
}  // namespace snug
