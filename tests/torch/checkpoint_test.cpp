#include <torch/autograd.h>

#include <tuple>

#include "support.hpp"

namespace snug_torch::test {
namespace {

TEST(Checkpoint, DropoutDrawsTheSameMask) {
  const Tensor x = torch::ones({1000}).requires_grad_();
  const Tensor y = checkpoint([](const Tensor& v) { return torch::dropout(v, 0.5, true); }, x);
  y.sum().backward();
  EXPECT_TRUE(x.grad().equal(y));
}

TEST(Checkpoint, RunningStatisticsUpdateOnce) {
  const nn::BatchNorm1d norm(1);
  checkpoint(norm, torch::tensor({{1.0F}, {3.0F}})).sum().backward();
  EXPECT_FLOAT_EQ(norm->running_mean.item<float>(), 0.2F);
  EXPECT_FLOAT_EQ(norm->running_var.item<float>(), 1.1F);
  EXPECT_EQ(norm->num_batches_tracked.item<int>(), 1);
}

TEST(Checkpoint, AFrozenInputStopsNoGradient) {
  const Tensor w = torch::ones({1});
  const Tensor a = torch::full({1}, 3.0F).requires_grad_();
  const Tensor b = torch::zeros({1}).requires_grad_();
  checkpoint([&](const Tensor& x) { return (w + b * a) * x; }, torch::full({1}, 2.0F)).backward();
  EXPECT_EQ(b.grad().item<float>(), 6);
  EXPECT_EQ(a.grad().item<float>(), 0);
  EXPECT_FALSE(w.grad().defined());
}

TEST(Checkpoint, TiedWeightsGetOneSum) {
  const nn::Linear tied = scalar(3);
  checkpoint(tied, checkpoint(tied, torch::full({1, 1}, 2.0F))).sum().backward();
  EXPECT_EQ(tied->weight.grad().item<float>(), 12);
}

TEST(Checkpoint, AWriteToAViewKeepsTheGradient) {
  const Tensor p = torch::ones({1}).requires_grad_();
  Tensor y;
  checkpoint([&] { y = (torch::zeros({5}) + p).view({5, 1}).relu_(); });
  y.sum().backward();
  EXPECT_EQ(p.grad().item<float>(), 5);
}

/// Three levels of functions with several inputs and outputs, each called through `call`.
template <class Call>
Tensors trace_nested(Call call, bool training, bool casts) {
  torch::manual_seed(0);
  Mixed block;
  block->train(training);
  const Tensor x = torch::randn({64, 32});
  const Tensor mask = torch::rand({64, 32}) < 0.8;
  const Tensor total = block->register_buffer("total", torch::zeros({32}));
  const at::Generator generator = at::detail::createCPUGenerator(5);

  const auto middle = [&](const Tensor& v, const Tensor& keep) {
    total.add_(v.detach().mean(0));
    const Tensor noise = torch::rand({64, 32}, generator);
    return std::tuple(call(block, v * keep * noise), (v * total.clone()).tanh(),
                      keep.logical_not());
  };
  const auto outer = [&](const Tensors& in) {
    const auto [first, second, keep] = call(middle, block(in[0]), in[1]);
    return Tensors{std::get<0>(call(middle, first, keep)), second};
  };
  return trace(*block, [&] {
    return cast(casts, [&] {
      const Tensors out = call(outer, Tensors{x, mask});
      return out[0] * out[1];
    });
  });
}

TEST(Checkpoint, NestedFunctionsChangeNoBit) {
  const auto plainly = [](auto body, const auto&... inputs) { return body(inputs...); };
  const auto saving = [](const auto& body, const auto&... inputs) {
    return checkpoint(body, inputs...);
  };
  for (const bool training : {true, false})
    for (const bool casts : {false, true})
      expect_identical(trace_nested(saving, training, casts),
                       trace_nested(plainly, training, casts));
}

TEST(Checkpoint, SegmentsSaveMemoryAndNestingSavesMore) {
  const Tensor x = torch::randn({1 << 14}).requires_grad_();
  // 64 layers, halved so many times, with a checkpoint around the smallest parts or around all.
  std::function<Tensor(const Tensor&, int, int, bool)> chain;
  chain = [&](const Tensor& v, int layers, int segment, bool nests) {
    if (layers == 1) return v.sin().sin();
    const auto halves = [=, &chain](const Tensor& in) {
      return chain(chain(in, layers / 2, segment, nests), layers / 2, segment, nests);
    };
    return layers == segment || nests ? checkpoint(halves, v) : halves(v);
  };
  const auto peak = [&](int segment, bool nests) {
    return peak_of([&] { chain(x, 64, segment, nests).sum().backward(); });
  };
  EXPECT_LT(peak(8, false), peak(0, false) / 4);
  EXPECT_LT(peak(0, true), peak(8, false) * 2 / 3);
}

TEST(Checkpoint, ARetainedGraphAndSecondDerivatives) {
  const Tensor x = torch::full({1}, 2.0F).requires_grad_();
  const Tensor y = checkpoint([](const Tensor& v) { return v * v * v; }, x);
  y.backward({}, /*retain_graph=*/true);
  EXPECT_EQ(x.grad().item<float>(), 12);
  torch::autograd::grad({y}, {x}, {}, true, /*create_graph=*/true)[0].backward();
  EXPECT_EQ(x.grad().item<float>(), 24);
}

TEST(Checkpoint, WhatCannotBeRecomputedIsRefused) {
  const Tensor x = torch::ones({8, 32}).requires_grad_();
  const auto overwrite = [](const Tensor& a, const Tensor& b) { return a * b.relu_(); };
  EXPECT_REFUSAL(checkpoint(overwrite, x, x * 2), "changed its input 1 in place");

  Mixed block;
  Tensor y = checkpoint(block, x);
  block->up->bias.detach().add_(1);
  EXPECT_REFUSAL(y.sum().backward(), "shape .64. was changed in place");
  y = checkpoint(block, x);
  block->eval();
  EXPECT_REFUSAL(y.sum().backward(), "saved other tensors");
}

}  // namespace
}  // namespace snug_torch::test
