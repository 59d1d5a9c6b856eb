// Activation checkpointing and memory budgets for libtorch; see docs/guide/pytorch.md.
#pragma once

#include <torch/nn/module.h>
#include <torch/nn/modules/container/any.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/pimpl.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <snug/torch_plan.hpp>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace snug_torch {

using Tensors = std::vector<at::Tensor>;

class Batches;

namespace detail {

using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

/// Runs `first` without keeping what it saves, which `again` brings back from the same inputs.
void checkpoint(const Tensors& inputs, const std::function<void()>& first,
                std::function<void(const Tensors&)> again);

}  // namespace detail

/// `function(inputs)`, whose activations the backward pass computes again. It is copied, and what
/// it refers to must last until then. Its random draws and its writes to tensors happen only once.
template <class Function>
auto checkpoint(Function function, const Tensors& inputs) {
  using Result = std::decay_t<std::invoke_result_t<Function&, const Tensors&>>;
  const auto again = [function](const Tensors& same) mutable { function(same); };
  if constexpr (std::is_void_v<Result>) {
    detail::checkpoint(inputs, [&] { function(inputs); }, again);
  } else {
    std::optional<Result> result;
    detail::checkpoint(inputs, [&] { result.emplace(function(inputs)); }, again);
    return *std::move(result);
  }
}

/// The same for `function(inputs...)`.
template <class Function, class... Inputs>
  requires(std::is_same_v<Inputs, at::Tensor> && ...)
auto checkpoint(Function function, const Inputs&... inputs) {
  const auto spread = []<std::size_t... Index>(Function own, std::index_sequence<Index...>) {
    return [own = std::move(own)]([[maybe_unused]] const Tensors& all) mutable {
      return own(all[Index]...);
    };
  };
  return checkpoint(spread(std::move(function), std::index_sequence_for<Inputs...>()),
                    Tensors{inputs...});
}

/// Blocks that each take the last one's output, and recompute just enough to stay within a budget.
/// Its weights have the names that they have in a Sequential. Use it from one thread at a time.
class BudgetedImpl : public torch::nn::Module {
 public:
  /// `settings` is JSON with a run file's keys, such as {"memory": {"budget": "600MiB"}}.
  BudgetedImpl(const torch::nn::Sequential& blocks, const std::string& settings);
  BudgetedImpl(const std::vector<torch::nn::AnyModule>& blocks, const std::string& settings);

  /// An input of a new shape is first measured and planned for. Throws BudgetError if nothing fits.
  at::Tensor forward(const at::Tensor& input);
  /// Does just that, and changes no weight, buffer or random state.
  const Plan& plan(const at::Tensor& sample);

 private:
  friend class Accumulator;
  struct State;
  const std::string& settings() const;
  std::int64_t budget() const;
  std::int64_t plain_peak(const at::Tensor& sample);

  std::shared_ptr<State> state_;
};
TORCH_MODULE(Budgeted);

/// Cuts batches into micro-batches, and leaves the whole batch's gradient with each weight.
class Accumulator {
 public:
  struct Loss {
    at::Tensor mean;  ///< over the counted targets
    std::int64_t counted;
  };
  using LossFunction = std::function<Loss(const at::Tensor& outputs, const at::Tensor& targets)>;

  struct Update {
    double loss;  ///< the mean over counted targets; NaN if none counted
    std::int64_t counted;
    std::vector<std::int64_t> micro_batches;
  };

  /// Reads `train.batch`, `accumulation` and `plugins` from the model's settings. Unless they pin
  /// the micro-batch, it is the largest that the model can take without recomputing.
  explicit Accumulator(const Budgeted& model);

  /// The samples that the schedule wants in the next update.
  std::int64_t next_batch();
  /// Earlier gradients are replaced. If no target counts, there are none.
  Update backward(const at::Tensor& inputs, const at::Tensor& targets, const LossFunction& loss);

  ScheduleState state() const;
  void restore(const ScheduleState& state);

 private:
  std::vector<std::int64_t> cut(const at::Tensor& inputs);

  Budgeted model_;
  std::shared_ptr<Batches> batches_;
  /// A weight outside the model is not to keep its gradient through an update that skips it.
  std::vector<detail::WeakTensor> trained_;
};

}  // namespace snug_torch
