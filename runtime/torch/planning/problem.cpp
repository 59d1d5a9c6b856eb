module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "chain.hpp"

module snug.torch;

namespace snug_torch {

using snug::Bytes;
using snug::OpId;
using snug::Phase;
using snug::Schedule;
using snug::TensorId;
using snug::TensorKind;

namespace {

/// For the scalars of a loss.
constexpr Bytes margin = 4 * snug::kib;

/// Walks a schedule backwards, and knows which tensors' present copies are still to be read.
class Futures {
 public:
  explicit Futures(const snug::Problem& problem) : wanted_(problem.tensors.size()) {}

  bool wanted(std::optional<TensorId> id) const { return id && wanted_[*id]; }

  void step_back_over(const snug::Problem::Op& op) {
    for (const TensorId id : op.outputs) wanted_[id] = false;
    for (const TensorId id : op.inputs) wanted_[id] = true;
  }

 private:
  snug::Table<TensorId, bool> wanted_;
};

}  // namespace

// What is held counts from the start, and in the backward pass only falls. That is a bound, and
// leaves the strategies a plain chain.
ChainProblem::ChainProblem(const Chain& chain) {
  std::vector<Bytes> held;  // during each block's backward pass
  Bytes held_forward = 0;
  for (const Block& block : chain.blocks) {
    held.push_back(std::max(block.held_backward, held.empty() ? 0 : held.back()));
    held_forward = std::max({held_forward, block.held_forward, held.back()});
  }
  workload_.overhead = held.front() + margin;
  for (const Block& block : chain.blocks) add_forward(block, held_forward);

  const auto last = static_cast<std::uint32_t>(chain.blocks.size() - 1);
  TensorId gradient = add("output/gradient", chain.blocks.back().gradient);
  turn_ = add({.name = "loss",
               .inputs = {blocks_.back().output,
                          add("held forward", held_forward - held.back(), TensorKind::Input)},
               .outputs = {gradient},
               .layer = last,
               .once = true},
              chain.turning_peak, held_forward + chain.blocks.back().gradient);

  for (std::uint32_t layer = last + 1; layer-- > 0;) {
    const Block& block = chain.blocks[layer];
    const Bytes passed_on = layer > 0 ? chain.blocks[layer - 1].gradient : 0;
    snug::Problem::Op op{.name = block.name + "/backward",
                         .inputs = blocks_[layer].for_backward,
                         .outputs = {add(block.name + "/input/gradient", passed_on)},
                         .cost = block.backward_seconds,
                         .phase = Phase::Backward,
                         .layer = layer,
                         .once = true};
    op.inputs.push_back(std::exchange(gradient, op.outputs[0]));
    if (layer > 0 && held[layer] > held[layer - 1])
      op.inputs.push_back(
          add(block.name + "/held", held[layer] - held[layer - 1], TensorKind::Input));
    add(std::move(op), std::max(held[layer] + block.backward_peak, block.lead_in_backward_peak),
        held[layer] + block.saved + (block.saves_output ? block.output : 0) + block.gradient +
            passed_on);
  }
}

TensorId ChainProblem::add(std::string name, Bytes bytes, TensorKind kind) {
  return workload_.problem.tensors.add({.name = std::move(name), .bytes = bytes, .kind = kind});
}

OpId ChainProblem::add(snug::Problem::Op op, Bytes peak, Bytes operands) {
  op.scratch = std::max<Bytes>(peak - operands, 0);
  return workload_.problem.ops.add(std::move(op));
}

void ChainProblem::add_forward(const Block& block, Bytes held) {
  snug::Problem& problem = workload_.problem;
  const auto layer = static_cast<std::uint32_t>(blocks_.size());
  problem.layers.push_back({block.name, block.type});
  Ids ids{.output = add(block.name + "/output", block.output),
          .saved = add(block.name + "/saved", block.saved - block.saved_products)};
  if (layer > 0) ids.input = blocks_.back().output;
  const Bytes input = ids.input ? problem.tensors[*ids.input].bytes : 0;
  const Bytes peak = std::max(block.forward_peak, block.lead_in_forward_peak - held - input);

  snug::Problem::Op op{.name = block.name,
                       .outputs = {ids.output, ids.saved},
                       .cost = block.forward_seconds - block.product_seconds,
                       .layer = layer};
  if (ids.input) op.inputs.push_back(*ids.input);
  if (block.saved > 0 || block.saves_output) ids.for_backward.push_back(ids.saved);
  if (block.saves_output) ids.for_backward.push_back(ids.output);
  if (block.saves_input && ids.input) ids.for_backward.push_back(*ids.input);
  if (block.products > 0) {
    ids.products = add(block.name + "/products", block.products - block.saved_products);
    const TensorId to_save = add(block.name + "/products to save", block.saved_products);
    add({.name = block.name + "/products",
         .inputs = op.inputs,
         .outputs = {*ids.products, to_save},
         .cost = block.product_seconds,
         .layer = layer},
        peak, block.products);
    // The backward pass reads the very products that this op did, and not the latest.
    ids.for_backward.push_back(add(block.name + "/saved products", block.saved_products));
    op.outputs.push_back(ids.for_backward.back());
    // It frees the others as it goes, unless they are wanted again.
    op.outputs.push_back(
        add(block.name + "/spent products", block.products - block.saved_products));
    if (block.products_suffice) op.inputs.clear();
    op.inputs.insert(op.inputs.begin(), {to_save, *ids.products});
    op.in_place = {{2, 0}, {3, 1}};
  }
  ids.finish =
      add(std::move(op), peak, block.output + block.saved + block.products - block.saved_products);
  blocks_.push_back(std::move(ids));
}

Schedule ChainProblem::runnable(const Schedule& schedule) const {
  Schedule result = baseline(workload_.problem);
  result.erase(std::ranges::find(result, turn_), result.end());
  result.insert(result.end(), std::ranges::find(schedule, turn_), schedule.end());
  return result;
}

Bytes ChainProblem::peak(const Schedule& schedule) const {
  return workload_.overhead + peak_of(workload_.problem, schedule);
}

std::vector<BlockPlan> ChainProblem::runs_of(const Schedule& schedule) const {
  const snug::Problem& problem = workload_.problem;
  std::vector<BlockPlan> plans(blocks_.size());
  Futures futures(problem);
  BlockPlan* next_backward = nullptr;
  for (std::size_t step = schedule.size(); step-- > 0;) {
    const snug::Problem::Op& op = problem.ops[schedule[step]];
    if (op.once) {
      next_backward = schedule[step] == turn_ ? nullptr : &plans[op.layer];
      futures.step_back_over(op);
      continue;
    }
    const Ids& ids = blocks_[op.layer];
    const bool finishes = schedule[step] == ids.finish;
    BlockRun run{.block = op.layer,
                 .from_products = finishes && ids.products,
                 .keeps_input = futures.wanted(ids.input),
                 .keeps_products = futures.wanted(ids.products),
                 .keeps_saved = finishes && futures.wanted(ids.saved),
                 .keeps_output = finishes && futures.wanted(ids.output)};
    futures.step_back_over(op);
    if (const snug::Problem::Op& before = problem.ops[schedule[step - (step > 0 ? 1 : 0)]];
        run.from_products && !before.once && before.layer == op.layer && &before != &op) {
      futures.step_back_over(before);  // the two make one whole run
      run.from_products = false;
      --step;
    }

    BlockPlan& plan = plans[op.layer];
    if (next_backward != nullptr) {
      next_backward->before_backward.insert(next_backward->before_backward.begin(), run);
      ++(run.from_products ? plan.repeats_from_products : plan.repeats);
      continue;
    }
    const auto needs = [&](std::optional<TensorId> id) {
      return std::ranges::count(ids.for_backward, id) > 0;
    };
    plan.first = run;
    plan.first.keeps_saved = run.keeps_saved || !needs(ids.saved);
    plan.plain =
        plan.repeats + plan.repeats_from_products == 0 && (run.keeps_input || !needs(ids.input));
  }
  return plans;
}

}  // namespace snug_torch
