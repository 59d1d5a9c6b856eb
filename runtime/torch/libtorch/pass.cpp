#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/variable.h>

#include <memory>
#include <optional>

#include "blocks.hpp"
#include "segment.hpp"

namespace snug_torch {
namespace {

/// One forward and backward pass. The slots of its graph alone keep it alive.
class Pass : public std::enable_shared_from_this<Pass> {
 public:
  Pass(std::span<const Stage> stages, std::span<const BlockPlan> plans)
      : unreached_(stages.size()) {
    for (std::size_t index = 0; index < stages.size(); ++index)
      layers_.push_back({stages[index], plans[index]});
    for (const BlockPlan& plan : plans)
      for (const BlockRun& run : plan.before_backward)
        layers_[run.block].passes_on |= run.keeps_output;
  }

  at::Tensor forward(std::size_t index, const at::Tensor& input) {
    Layer& layer = layers_[index];
    at::Tensor output =
        layer.plan.plain ? layer.stage.forward(input) : forward_managed(index, input);
    // To wait for the first saved tensor that is needed would let other gradients pile up.
    if (output.grad_fn())
      output.register_hook([weak = weak_from_this(), index](const at::Tensor&) {
        if (const auto self = weak.lock()) self->reach(index);
      });
    return output;
  }

 private:
  struct Layer {
    Stage stage;
    BlockPlan plan;
    std::optional<Segment> segment;
    Slot input;
    bool input_needs_gradient = false;
    bool passes_on = false;  ///< a recomputed output, to the next block
    Fingerprint output;
  };

  at::Tensor forward_managed(std::size_t index, const at::Tensor& input) {
    Layer& layer = layers_[index];
    const bool overwritten = layer.stage.input_is_overwritten;
    layer.input_needs_gradient = input.requires_grad();
    if (keeps_input(layer.plan.first))
      layer.input.fill(overwritten ? duplicate(input.detach()) : input);

    at::Tensor output;
    const auto access = [&](const std::shared_ptr<Slot>& slot) {
      return [self = shared_from_this(), index, slot] {
        self->reach(index);
        return slot->get(self->layers_[index].stage.label());
      };
    };
    layer.segment.emplace(layer.stage.label())
        .run({&input, 1}, [&] { output = layer.stage.forward(input); }, access);
    // The plan has room for all that a block saves until it returns.
    layer.segment->drop(overwritten ? at::Tensor() : input, /*all=*/!layer.plan.first.keeps_saved);
    if (layer.passes_on) layer.output = fingerprint(output);
    return output;
  }

  /// The model's own input cannot be rebuilt, and is not the plan's to drop.
  static bool keeps_input(const BlockRun& run) { return run.keeps_input || run.block == 0; }

  /// Does what the plan puts before this block's backward pass.
  void reach(std::size_t index) {
    while (unreached_ > index) {
      Layer& layer = layers_[--unreached_];
      for (const BlockRun& run : layer.plan.before_backward) repeat(run);
      if (layer.segment)
        layer.segment->fill_views(layer.input.is_empty() ? at::Tensor()
                                                         : layer.input.get(layer.stage.label()));
      layer.segment.reset();
      layer.input.clear();
    }
  }

  void repeat(const BlockRun& run) {
    Layer& layer = layers_[run.block];
    const bool passes_on = run.keeps_output && run.block < unreached_;
    layer.segment->repeat(
        [&] {
          const at::Tensor output = layer.stage.forward(
              fresh_input(layer.input.get(layer.stage.label()), layer.input_needs_gradient,
                          layer.stage.input_is_overwritten));
          if (!passes_on) return;
          if (fingerprint(output) != layer.output) layer.segment->refuse_other_result();
          layers_[run.block + 1].input.fill(output);
        },
        run.keeps_saved, passes_on);
    if (!keeps_input(run)) layer.input.clear();
  }

  std::vector<Layer> layers_;
  std::size_t unreached_;  ///< by the backward pass
};

}  // namespace

at::Tensor fresh_input(const at::Tensor& value, bool needs_gradient, bool is_overwritten) {
  const at::Tensor leaf = value.detach().requires_grad_(needs_gradient);
  return is_overwritten ? duplicate(leaf) : leaf;
}

at::Tensor run(std::span<const Stage> stages, std::span<const BlockPlan> plans,
               const at::Tensor& input) {
  const auto pass = std::make_shared<Pass>(stages, plans);
  at::Tensor value = input;
  for (std::size_t index = 0; index < stages.size(); ++index) value = pass->forward(index, value);
  return value;
}

}  // namespace snug_torch
