// Seeded plans that recompute and offload, and the means to damage one in a single place.
// It imports modules, so it comes after every standard header.
#pragma once

#include <algorithm>
#include <cstddef>
#include <format>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "sample_problems.hpp"

import snug.offload;
import snug.pack;
import snug.planner;
import snug.verify;

namespace snug {

inline constexpr Bytes alignment = 64;

/// No two of its tensors or ops have one name, so a message shows which is meant.
inline Problem named_problem(Index seed, Index layers = 8) {
  Problem problem =
      aligned_to(seed % 5 == 0 ? gpt_problem(2, seed % 3 > 0)
                               : random_model_problem(RandomKey(seed), layers + seed % 9),
                 alignment);
  for (const TensorId id : problem.tensors.ids())
    problem.tensors[id].name += std::format(" {}", static_cast<Index>(id));
  for (const OpId id : problem.ops.ids())
    problem.ops[id].name += std::format(" {}", static_cast<Index>(id));
  return problem;
}

/// Whether it may run again at any time before the update.
inline bool repeatable(const Problem& problem, const Problem::Op& op) {
  return op.phase == Phase::Forward && !op.once &&
         std::ranges::none_of(
             op.inputs, [&](TensorId id) { return problem.tensors[id].kind == TensorKind::State; });
}

/// A third of what the backward pass reads is computed again. An odd seed also offloads.
inline Plan sound_plan(const Problem& problem, Index seed) {
  const auto producer = producers(problem);
  Schedule schedule;
  for (const OpId id : problem.ops.ids()) {
    for (const TensorId input : problem.ops[id].inputs)
      if (problem.ops[id].phase == Phase::Backward && producer[input] &&
          repeatable(problem, problem.ops[*producer[input]]) &&
          draw(RandomKey(seed).fork(schedule.size()), 0, 2) == 0)
        schedule.push_back(*producer[input]);
    schedule.push_back(id);
  }
  Plan plan = place(problem, schedule);
  if (seed % 2 == 0) return plan;
  return place_offloaded(problem, schedule, {.capacity = plan.arena_bytes * 2 / 3, .passes = 2})
      .plan;
}

inline void add_cuts(const Problem& problem, Problem::Op& op, bool of_activations) {
  for (const auto* operands : {&op.inputs, &op.outputs})
    for (const TensorId id : *operands)
      if (problem.tensors[id].kind < TensorKind::Activation)
        op.cuts.push_back({id, TileAxis::Weights, alignment});
      else if (of_activations)
        op.cuts.push_back({id, TileAxis::Activations, alignment});
}

/// Every op can take its weights in tiles, and every other one its activations too. Frozen weights
/// have sources.
inline Problem cut_problem(Index seed) {
  Problem problem = named_problem(seed, 24);
  for (const TensorId id : problem.tensors.ids()) {
    Problem::Tensor& tensor = problem.tensors[id];
    if (tensor.kind < TensorKind::Activation)
      tensor.bytes *= 512;  // or segments would gain nothing
    if (tensor.kind == TensorKind::Gradient) tensor.persistent = true;
    tensor.has_source = tensor.kind == TensorKind::Parameter && !tensor.replaces;
    if (tensor.replaces) problem.tensors[*tensor.replaces].has_source = false;
  }
  for (const OpId id : problem.ops.ids())
    add_cuts(problem, problem.ops[id], static_cast<Index>(id) % 2 == 0);
  return problem;
}

/// It streams operands for an even seed, and is in layer-major order for an odd one.
inline Plan cut_plan(const Problem& problem, Index seed) {
  const Schedule schedule = updating_early(problem, baseline(problem));
  OffloadRequest request{.link = {1e9, 0}, .passes = 3, .least_tile_bytes = alignment};
  for (const Bytes whole = place(problem, schedule).arena_bytes;; request.capacity += whole / 32) {
    if (request.capacity > whole) throw Error("no capacity gives layer-major order");
    const Offload found = offload(problem, schedule, request, OffloadMethod{{gib}, true});
    if (seed % 2 == 0 || found.lifetimes.offloading.is_layer_major())
      return place(problem, schedule, found.lifetimes);
  }
}

class Mutant {
 public:
  /// Throws unless the plan is sound.
  Mutant(const Problem& problem, const Plan& sound)
      : plan(sound),
        problem_(&problem),
        sound_(std::make_shared<VerifiedPlan>(VerifiedPlan::verify(problem, sound))) {}

  const Problem& problem() const { return *problem_; }
  Index steps() const { return std::ssize(plan.steps); }
  const Problem::Op& op(Index step) const { return problem_->ops[plan.steps[step].op]; }
  Bytes bytes(TensorId id) const { return problem_->tensors[id].bytes; }
  std::string name(TensorId id) const { return "tensor \"" + problem_->tensors[id].name + '"'; }
  Bytes input(Index step, std::size_t which) const { return sound_->inputs(step)[which]; }
  Bytes& output(Index step) { return plan.steps[step].outputs[0]; }

  bool reads(Index step, TensorId id) const { return std::ranges::count(op(step).inputs, id) > 0; }
  bool writes(Index step, TensorId id) const {
    return std::ranges::count(op(step).outputs, id) > 0;
  }

  /// An op's first output that stays in the arena, and so has one address, which may be changed.
  bool is_plain(TensorId id) const {
    const Index writer = last_write(id, steps());
    return problem_->tensors[id].kind == TensorKind::Activation && op(writer).outputs[0] == id &&
           std::ranges::count(plan.offloading.transfers, id, &Transfer::tensor) == 0;
  }

  /// -1 if there is none.
  Index last_write(TensorId id, Index before) const {
    Index step = before - 1;
    while (step >= 0 && !writes(step, id)) --step;
    return step;
  }

  /// Of the copy that there is now.
  std::optional<Index> next_read(TensorId id, Index after) const {
    for (Index step = after + 1; step < steps() && !writes(step, id); ++step)
      if (reads(step, id)) return step;
    return std::nullopt;
  }

  /// Moves a step's output to new space, with room to spare, and checks that this does no harm.
  Bytes set_apart(Index step) {
    output(step) = std::exchange(plan.arena_bytes, 3 * plan.arena_bytes);
    VerifiedPlan::verify(*problem_, plan);
    return output(step);
  }

  void repeat(Index step, Index at) {
    plan.steps.insert(plan.steps.begin() + at, Plan::Step(plan.steps[step]));
    shift_transfers(at, 1);
  }

  void remove(OpId id) {
    for (Index step = steps() - 1; step >= 0; --step) {
      if (plan.steps[step].op != id) continue;
      plan.steps.erase(plan.steps.begin() + step);
      shift_transfers(step, -1);
    }
  }

  Plan plan;

 private:
  void shift_transfers(Index after, Index by) {
    for (Transfer& transfer : plan.offloading.transfers)
      for (Index* step : {&transfer.start, &transfer.wait}) *step += *step > after ? by : 0;
  }

  const Problem* problem_;
  std::shared_ptr<const VerifiedPlan> sound_;
};

}  // namespace snug
