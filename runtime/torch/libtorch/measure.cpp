#include <ATen/autocast_mode.h>
#include <ATen/ops/ones_like.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <ranges>

#include "blocks.hpp"
#include "fingerprint.hpp"
#include "ledger.hpp"
#include "segment.hpp"

namespace snug_torch {
namespace {

using Bytes = std::int64_t;

/// Cross entropy holds three tensors like its input, in float32 at least.
Bytes loss_bytes(const at::Tensor& output) {
  return 3 * output.numel() * std::max<Bytes>(output.element_size(), sizeof(float));
}

double seconds_of(at::Device device, const std::function<void()>& body) {
  const auto now = [&] {
    if (!device.is_cpu())
      c10::impl::VirtualGuardImpl(device.type()).synchronizeDevice(device.index());
    return std::chrono::steady_clock::now();
  };
  const auto start = now();
  body();
  return std::chrono::duration<double>(now() - start).count();
}

Bytes storage_bytes(const at::Tensor& tensor) {
  return storage_of(tensor) != nullptr ? static_cast<Bytes>(tensor.storage().nbytes()) : 0;
}

/// The same for runs that do the same.
struct Digest {
  std::vector<std::vector<std::int64_t>> saved_shapes;
  Fingerprint output;

  bool operator==(const Digest&) const = default;
};

/// Its gradient is made in the backward pass, which can then free it as it goes.
at::Tensor loss_of(const at::Tensor& output) {
  const at::Tensor alias = output.alias();
  alias.register_hook(
      [strides = at::ones_like(output, at::kMeta).strides().vec()](const at::Tensor& ones) {
        return ones.new_empty_strided(ones.sizes(), strides).fill_(1);
      });
  return alias.sum();
}

/// The hooks on a weight's gradient.
struct WeightHooks {
  std::vector<std::unique_ptr<torch::autograd::FunctionPreHook>> callers;
  std::shared_ptr<torch::autograd::hooks_list> functions;

  void swap(const at::Tensor& weight) {
    torch::autograd::AutogradMeta& own = *torch::autograd::impl::get_autograd_meta(weight);
    callers.swap(own.hooks_);
    functions.swap(own.cpp_hooks_list_);
  }
};

/// Goes forward through the blocks once, and backward through each on the way.
class Survey {
 public:
  Survey(const std::vector<at::Tensor>& weights, const at::Tensor& sample)
      : weights_(weights),
        uses_(weights.size()),
        ledger_(sample.device()),
        input_(sample.detach()),
        needs_gradient_(sample.requires_grad()) {}

  Survey(const Survey&) = delete;
  ~Survey() {
    for (const Journal& journal : journals_ | std::views::reverse) journal.roll_back();
  }

  void add(Stage& stage) {
    Block block{.name = stage.name, .type = stage.type};
    const Digest first = discover(stage);
    const Bytes base = ledger_.level();
    if (go_forward_and_back(stage, block) != first)
      throw Error(stage.label() +
                  " gives another result when it is run again, so it cannot be recomputed; its "
                  "state must lie in tensors that it changes in place");
    block.held_forward = base - input_bytes_;
    pass_on(stage, block);
    chain_.blocks.push_back(std::move(block));
  }

  Chain finish(std::span<Stage> stages) && {
    // Autograd holds a shared weight's gradient until its last term, and adds out of place.
    Bytes shared = 0;
    Bytes largest = 0;
    for (std::size_t index = 0; index < weights_.size(); ++index)
      if (uses_[index] > 1) {
        shared += static_cast<Bytes>(weights_[index].nbytes());
        largest = std::max(largest, static_cast<Bytes>(weights_[index].nbytes()));
      }
    // The caller holds the output.
    const Bytes held = ledger_.level() + shared + largest;
    chain_.turning_peak = held + loss_bytes(input_);
    Block& last = chain_.blocks.back();
    if (std::exchange(last.saves_output, false)) last.saved += last.output;
    last.output = 0;

    for (std::size_t index = stages.size(); index-- > 0;) {
      Block& block = chain_.blocks[index];
      block.held_backward = held;
      const bool later = index + 1 < stages.size() && stages[index + 1].input_is_overwritten;
      if (later && views_input_[index] && !std::exchange(stages[index].input_is_overwritten, true))
        block.forward_peak += block.output;
    }
    return std::move(chain_);
  }

 private:
  /// Runs it on a copy, saving nothing, and undoes that.
  Digest discover(Stage& stage) {
    const at::Tensor input = fresh_input(input_, needs_gradient_, true);
    const std::int64_t version = version_of(input);
    Digest digest;
    const Saving saving([&](const at::Tensor& tensor) -> Unpack {
      digest.saved_shapes.push_back(tensor.sizes().vec());
      return [label = stage.label()]() -> at::Tensor {
        throw Error(label + " takes gradients inside its forward pass");
      };
    });
    Journal& journal = journals_.emplace_back();
    at::Tensor output;
    journal.record({&input, 1}, [&] { output = stage.forward(input); });
    journal.roll_back();
    digest.output = fingerprint(output);
    stage.input_is_overwritten = version_of(input) != version;
    return digest;
  }

  Digest go_forward_and_back(const Stage& stage, Block& block) {
    const Bytes base = ledger_.level();
    ledger_.take_peak();
    const at::Tensor leaf = input_.detach().requires_grad_(needs_gradient_);
    Digest digest;
    std::map<const void*, Bytes> saved;
    Bytes check_bytes = 0;
    const auto pack = [&](const at::Tensor& tensor) -> Unpack {
      digest.saved_shapes.push_back(tensor.sizes().vec());
      check_bytes = std::max(check_bytes, fingerprint_scratch(tensor));
      if (lies_in(tensor, leaf))
        block.saves_input = true;
      else if (!journals_.back().is_captured(tensor))
        saved[storage_of(tensor)] = storage_bytes(tensor);
      return [kept = tensor.detach()] { return kept; };
    };
    at::Tensor output;
    journals_.back().replay(stage.label(), [&] {
      const Saving saving(pack);
      block.forward_seconds = seconds_of(input_.device(), [&] {
        output = stage.forward(stage.input_is_overwritten ? duplicate(leaf) : leaf);
      });
    });
    check_bytes = std::max(check_bytes, fingerprint_scratch(output));
    block.forward_peak = ledger_.take_peak() - base + check_bytes;
    digest.output = fingerprint(output);

    views_input_.push_back(storage_of(output) == storage_of(leaf));
    block.output = views_input_.back() ? input_bytes_ : storage_bytes(output);
    block.saves_output = saved.erase(storage_of(output)) > 0;
    for (const auto& [storage, bytes] : saved) block.saved += bytes;
    if (output.requires_grad()) {
      block.gradient = static_cast<Bytes>(output.nbytes());
      at::Tensor loss = loss_of(output);
      output.reset();
      ledger_.take_peak();
      go_backward(loss, leaf, block);
      block.backward_peak = ledger_.take_peak() - base;
      // It was tried on no view, but a write to one has autograd copy the gradient twice.
      if (stage.input_is_overwritten)
        block.backward_peak += 2 * std::max(input_bytes_, static_cast<Bytes>(leaf.nbytes()));
    }
    return digest;
  }

  void go_backward(const at::Tensor& loss, const at::Tensor& leaf, Block& block) {
    std::vector<at::Tensor> targets = weights_;
    if (needs_gradient_) targets.push_back(leaf);
    if (targets.empty()) return;
    std::vector<at::Tensor> found;
    block.backward_seconds = seconds_of(input_.device(), [&] {
      found = torch::autograd::grad({loss}, targets, {}, false, false, /*allow_unused=*/true);
    });
    for (std::size_t index = 0; index < weights_.size(); ++index)
      if (found[index].defined()) ++uses_[index];
    if (!needs_gradient_ || chain_.blocks.empty() || !found.back().defined()) return;

    // The block before was tried with a gradient that lay as its output does. Kernels copy another.
    Block& earlier = chain_.blocks.back();
    const Bytes tried = std::exchange(earlier.gradient, storage_bytes(found.back()));
    earlier.backward_peak += std::max<Bytes>(earlier.gradient - tried, 0) +
                             (found.back().strides() != leaf.strides() ? tried : 0);
  }

  /// For real, as the forward pass does, but saving nothing.
  void pass_on(const Stage& stage, Block& block) {
    const Bytes base = ledger_.level();
    ledger_.take_peak();
    const Saving saving([](const at::Tensor&) -> Unpack { return nullptr; });
    const at::Tensor input = fresh_input(input_, needs_gradient_, stage.input_is_overwritten);
    at::Tensor output;
    block.forward_seconds = std::min(
        block.forward_seconds, seconds_of(input_.device(), [&] { output = stage.forward(input); }));
    block.forward_peak = std::max(block.forward_peak, ledger_.take_peak() - base);
    needs_gradient_ = output.requires_grad();
    input_ = output.detach();
    input_bytes_ = block.output;
  }

  const std::vector<at::Tensor>& weights_;
  std::vector<int> uses_;  ///< the blocks that each weight has a gradient from
  Ledger ledger_;
  std::deque<Journal> journals_;
  Chain chain_;
  std::vector<bool> views_input_;
  at::Tensor input_;  ///< of the next block
  bool needs_gradient_;
  Bytes input_bytes_ = 0;
};

}  // namespace

Chain measure(std::span<Stage> stages, const std::vector<at::Tensor>& weights,
              const at::Tensor& sample) {
  // The user's hooks are not to see these gradients, which mean nothing.
  std::vector<WeightHooks> hooks(weights.size());
  const auto swap_hooks = [&] {
    for (std::size_t index = 0; index < weights.size(); ++index) hooks[index].swap(weights[index]);
  };
  swap_hooks();
  const auto leave_no_trace = c10::make_scope_exit([&] {
    swap_hooks();
    at::autocast::clear_cache();
  });
  // A gradient is freed at once, as it is when it is added to `grad`.
  for (const at::Tensor& weight : weights)
    weight.register_hook([](const at::Tensor& gradient) {
      return gradient.defined() && gradient.layout() == at::kStrided
                 ? gradient.new_zeros({}).expand_as(gradient)
                 : gradient;
    });
  at::autocast::clear_cache();

  const at::AutoGradMode with_gradients(true);
  Survey survey(weights, sample);
  for (Stage& stage : stages) survey.add(stage);
  return std::move(survey).finish(stages);
}

}  // namespace snug_torch
