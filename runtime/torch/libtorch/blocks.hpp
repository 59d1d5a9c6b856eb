// The blocks of a Budgeted model: measuring them, and running them under a plan.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "chain.hpp"

namespace snug_torch {

struct Stage {
  std::string name;
  std::string type;
  std::function<at::Tensor(const at::Tensor&)> forward;
  bool input_is_overwritten = false;  ///< by it, or through a view by a later one

  std::string label() const { return "block \"" + name + "\" (" + type + ")"; }
};

/// Needs the memory of one block, and leaves no trace. Notes which inputs are overwritten.
Chain measure(std::span<Stage> stages, const std::vector<at::Tensor>& weights,
              const at::Tensor& sample);

/// The forward pass, whose graph recomputes as it goes backward.
at::Tensor run(std::span<const Stage> stages, std::span<const BlockPlan> plans,
               const at::Tensor& input);

/// `value` as a block's input in a repeated run. If it is to be overwritten, a copy is.
at::Tensor fresh_input(const at::Tensor& value, bool needs_gradient, bool is_overwritten);

}  // namespace snug_torch
