#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/saved_variable.h>

#include <mutex>
#include <snug/torch.hpp>

#include "segment.hpp"

namespace snug_torch {
namespace {

/// Its slots alone keep it alive.
class Checkpoint {
 public:
  Checkpoint(const Tensors& inputs, std::function<void(const Tensors&)> again)
      : again_(std::move(again)) {
    // Saved as autograd would save them, so that a checkpoint around this one can drop them.
    for (const at::Tensor& input : inputs) {
      inputs_.emplace_back(input.defined() ? input.detach() : input, /*is_output=*/false);
      need_gradients_.push_back(input.defined() && input.requires_grad());
    }
  }

  Segment& segment() { return segment_; }

  void drop() {
    segment_.drop({}, /*all=*/true);
    dropped_ = true;
  }

  /// A slot is emptied as it is read, so a graph that is retained holds nothing either.
  at::Tensor take(Slot& slot) {
    const std::scoped_lock lock(mutex_);
    if (slot.is_empty()) recompute();
    at::Tensor tensor = slot.get(segment_.name());
    if (dropped_) slot.clear();
    return tensor;
  }

 private:
  void recompute() {
    Tensors inputs;
    for (const torch::autograd::SavedVariable& saved : inputs_) {
      const at::Tensor input = saved.unpack();
      inputs.push_back(
          input.defined() ? input.detach().requires_grad_(need_gradients_[inputs.size()]) : input);
    }
    segment_.repeat([&] { again_(inputs); }, /*fills=*/true, /*finish=*/false);
  }

  std::function<void(const Tensors&)> again_;
  std::vector<torch::autograd::SavedVariable> inputs_;
  std::vector<bool> need_gradients_;
  Segment segment_{"a checkpointed function"};
  bool dropped_ = false;
  std::recursive_mutex mutex_;  ///< each device's backward pass has a thread of its own
};

}  // namespace

void detail::checkpoint(const Tensors& inputs, const std::function<void()>& first,
                        std::function<void(const Tensors&)> again) {
  if (!at::GradMode::is_enabled()) {
    first();
    return;
  }
  std::vector<std::int64_t> versions;
  for (const at::Tensor& input : inputs)
    versions.push_back(input.defined() ? version_of(input) : 0);

  const auto self = std::make_shared<Checkpoint>(inputs, std::move(again));
  self->segment().run(inputs, first, [&](const std::shared_ptr<Slot>& slot) {
    return [self, slot] { return self->take(*slot); };
  });
  self->drop();
  for (std::size_t index = 0; index < inputs.size(); ++index)
    if (inputs[index].defined() && version_of(inputs[index]) != versions[index])
      throw Error("a checkpointed function changed its input " + std::to_string(index) +
                  " in place, so it cannot be recomputed; let it change a clone");
}

}  // namespace snug_torch
