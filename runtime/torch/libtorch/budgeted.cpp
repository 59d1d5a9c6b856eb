#include <ATen/Parallel.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/grad_mode.h>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <snug/torch.hpp>

#include "blocks.hpp"
#include "tensor_pool.hpp"

namespace snug_torch {
namespace {

/// "torch::nn::LinearImpl" is a Linear.
std::string type_of(const torch::nn::Module& module) {
  std::string name = module.name().substr(0, module.name().find('<'));
  name.erase(0, name.rfind(':') + 1);
  return name.ends_with("Impl") ? name.substr(0, name.size() - 4) : name;
}

torch::nn::Sequential sequential_of(const std::vector<torch::nn::AnyModule>& blocks) {
  torch::nn::Sequential sequential;
  for (const torch::nn::AnyModule& block : blocks) sequential->push_back(block);
  return sequential;
}

}  // namespace

struct BudgetedImpl::State {
  struct Planned {
    std::vector<Stage> stages;
    Chain chain;
    std::optional<ChainPlan> plan;
  };

  Planned& measured(const at::Tensor& input) {
    if (!input.defined() || input.layout() != at::kStrided)
      throw Error("a budgeted model takes a dense tensor");
    // All that the memory of a pass may depend on.
    const at::DeviceType device = input.device().type();
    std::string key =
        c10::str(input.sizes(), input.strides(), input.options(), input.requires_grad(),
                 at::get_num_threads(), at::autocast::is_autocast_cache_enabled());
    if (at::autocast::is_autocast_available(device) && at::autocast::is_autocast_enabled(device))
      key += c10::toString(at::autocast::get_autocast_dtype(device));
    for (const auto& module : blocks->modules(false)) key += module->is_training() ? 't' : 'e';
    std::vector<at::Tensor> weights;
    std::set<const void*> known;
    for (const at::Tensor& weight : blocks->parameters()) {
      key += c10::str(weight.sizes(), weight.strides(), weight.dtype(), weight.requires_grad());
      if (weight.requires_grad() && known.insert(weight.unsafeGetTensorImpl()).second)
        weights.push_back(weight);
    }

    if (const auto found = planned.find(key); found != planned.end()) return found->second;
    if (input.is_cpu() && !pool) pool = std::make_unique<TensorPool>(planner.budget());
    Planned fresh{stages};
    fresh.chain = measure(fresh.stages, weights, input);
    return planned[key] = std::move(fresh);
  }

  const Planned& plan_for(const at::Tensor& input) {
    Planned& entry = measured(input);
    if (!entry.plan) {
      entry.plan = planner.plan(entry.chain);
      for (const std::string& warning : entry.plan->summary.warnings) TORCH_WARN(warning);
    }
    return entry;
  }

  std::string settings;
  torch::nn::Sequential blocks;
  Planner planner{settings};
  std::vector<Stage> stages;
  std::map<std::string, Planned> planned;
  std::unique_ptr<TensorPool> pool;
};

BudgetedImpl::BudgetedImpl(const torch::nn::Sequential& blocks, const std::string& settings)
    : state_(std::make_shared<State>(State{settings, blocks})) {
  if (blocks->is_empty()) throw Error("a budgeted model needs at least one block");
  auto block = state_->blocks->begin();
  for (const auto& child : blocks->named_children()) {
    register_module(child.key(), child.value());
    Stage stage{child.key(), type_of(*child.value())};
    stage.forward = [module = *block++, label = stage.label()](const at::Tensor& input) mutable {
      torch::nn::AnyValue result = module.any_forward(input);
      const at::Tensor* output = result.try_get<at::Tensor>();
      if (output == nullptr || !output->defined() || output->layout() != at::kStrided)
        throw Error(label + " must return one dense tensor");
      return *output;
    };
    state_->stages.push_back(std::move(stage));
  }
}

BudgetedImpl::BudgetedImpl(const std::vector<torch::nn::AnyModule>& blocks,
                           const std::string& settings)
    : BudgetedImpl(sequential_of(blocks), settings) {}

at::Tensor BudgetedImpl::forward(const at::Tensor& input) {
  if (!at::GradMode::is_enabled()) return state_->blocks->forward(input);
  const State::Planned& planned = state_->plan_for(input);
  return run(planned.stages, planned.plan->blocks, input);
}

const Plan& BudgetedImpl::plan(const at::Tensor& sample) {
  return state_->plan_for(sample).plan->summary;
}

const std::string& BudgetedImpl::settings() const { return state_->settings; }
std::int64_t BudgetedImpl::budget() const { return state_->planner.budget(); }

std::int64_t BudgetedImpl::plain_peak(const at::Tensor& sample) {
  return snug_torch::plain_peak(state_->measured(sample).chain);
}

}  // namespace snug_torch
