// Small modules, and a count of allocated bytes that shares no code with the adapter's.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/autocast_mode.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/functional.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/utils.h>

#include <functional>
#include <map>
#include <mutex>
#include <snug/torch.hpp>

#define EXPECT_REFUSAL(statement, pattern) \
  EXPECT_THAT([&] { statement; },          \
              testing::ThrowsMessage<snug_torch::Error>(testing::ContainsRegex(pattern)))

namespace snug_torch::test {

namespace nn = torch::nn;
using torch::Tensor;

class CountingAllocator final : public c10::Allocator {
 public:
  static CountingAllocator& instance() {
    static CountingAllocator allocator;
    return allocator;
  }

  /// Of what `body` allocates.
  std::int64_t peak_of(const std::function<void()>& body) {
    c10::Allocator* usual = c10::GetCPUAllocator();
    c10::SetCPUAllocator(this);
    const std::int64_t before = peak_ = level_;
    body();
    c10::SetCPUAllocator(usual);
    return peak_ - before;
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    void* data = c10::alloc_cpu(bytes);
    // So that the adapter can measure meanwhile.
    c10::profiledCPUMemoryReporter().New(data, bytes);
    const std::scoped_lock lock(mutex_);
    level_ += sizes_[data] = static_cast<std::int64_t>(bytes);
    peak_ = std::max(peak_, level_);
    return {data, data, release, c10::Device(c10::kCPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  static void release(void* data) {
    CountingAllocator& self = instance();
    c10::profiledCPUMemoryReporter().Delete(data);
    const std::scoped_lock lock(self.mutex_);
    if (const auto entry = self.sizes_.extract(data)) self.level_ -= entry.mapped();
    c10::free_cpu(data);
  }

  std::mutex mutex_;
  std::map<void*, std::int64_t> sizes_;
  std::int64_t level_ = 0;
  std::int64_t peak_ = 0;
};

inline std::int64_t peak_of(const std::function<void()>& body) {
  return CountingAllocator::instance().peak_of(body);
}

/// Linear layers with batch norm and dropout between them, beside a shortcut.
struct MixedImpl : nn::Module {
  nn::Linear up = register_module("up", nn::Linear(32, 64));
  nn::BatchNorm1d norm = register_module("norm", nn::BatchNorm1d(64));
  nn::Dropout dropout = register_module("dropout", nn::Dropout(0.2));
  nn::Linear down = register_module("down", nn::Linear(64, 32));

  Tensor forward(const Tensor& x) { return x + down(dropout(torch::gelu(norm(up(x))))); }
};
TORCH_MODULE(Mixed);

inline nn::Functional function(std::function<Tensor(Tensor)> body) {
  return nn::Functional(std::move(body));
}

inline nn::Linear scalar(double value) {
  nn::Linear linear(nn::LinearOptions(1, 1).bias(false));
  linear->weight.detach().fill_(value);
  return linear;
}

/// Runs `forward` under bfloat16 autocast, if that is `enabled`.
inline Tensor cast(bool enabled, const std::function<Tensor()>& forward) {
  at::autocast::set_autocast_enabled(at::kCPU, enabled);
  Tensor output = forward();
  at::autocast::set_autocast_enabled(at::kCPU, false);
  at::autocast::clear_cache();
  return output;
}

/// Its weights, their gradients, its buffers and the random state.
inline Tensors state_of(const nn::Module& model) {
  Tensors state{at::detail::getDefaultCPUGenerator().get_state()};
  for (const Tensor& weight : model.parameters()) {
    state.push_back(weight.detach().clone());
    state.push_back(weight.grad().defined() ? weight.grad().clone() : torch::empty({0}));
  }
  for (const Tensor& buffer : model.buffers()) state.push_back(buffer.clone());
  return state;
}

/// All that two steps leave behind.
inline Tensors trace(const nn::Module& model, const std::function<Tensor()>& forward) {
  torch::manual_seed(1);
  for (int step = 0; step < 2; ++step) forward().log_softmax(-1).mean().backward();
  return state_of(model);
}

inline void expect_identical(const Tensors& these, const Tensors& those) {
  ASSERT_EQ(these.size(), those.size());
  for (std::size_t index = 0; index < these.size(); ++index)
    ASSERT_TRUE(these[index].equal(those[index])) << "tensor " << index;
}

}  // namespace snug_torch::test
