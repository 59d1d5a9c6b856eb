#include <malloc.h>
#include <torch/autograd.h>

#include <cmath>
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

TEST(Checkpoint, AnyChangeOfASavedTensorIsRefused) {
  torch::manual_seed(0);
  const Tensor x = torch::ones({64, 48}).requires_grad_();
  const Tensor values = torch::randn({64, 48});
  const auto at_the_end = [&](const Tensor& item) {
    const Tensor changed = values.clone();
    changed[-1][-1] = item;
    return changed;
  };
  for (const auto& [first, second] : std::vector<std::pair<Tensor, Tensor>>{
           {values, at_the_end(values[-1][-1].nextafter(torch::tensor(9.0F)))},
           {values, values.flip(0)},
           {values, -values},
           {at_the_end(torch::tensor(NAN)), at_the_end(torch::tensor(NAN)).roll(1, 1)},
           {values > 0, (values > 0).roll(1, 0)},
           {values.t().contiguous().t(), values.t().flip(1).contiguous().t()}}) {
    Tensor factor = first;
    const auto scale = [&](const Tensor& v) { return v * factor.clone(); };
    checkpoint(scale, x).sum().backward();
    const Tensor loss = checkpoint(scale, x).sum();
    factor = second;
    EXPECT_REFUSAL(loss.backward({}, /*retain_graph=*/true), "saved other tensors");
    EXPECT_REFUSAL(loss.backward(), "saved other tensors");
  }
}

TEST(Checkpoint, WhatKernelsLeaveUnwrittenIsNoChange) {
  torch::manual_seed(0);
  const Tensor x = torch::randn({20, 3, 8}).requires_grad_();
  const Tensor state = torch::zeros({1, 3, 8});
  const Tensors weights{torch::randn({32, 8}), torch::randn({32, 8})};
  const std::vector<std::function<Tensor(const Tensor&)>> functions{
      [](const Tensor& v) { return torch::rrelu(v, 0.1, 0.3, /*training=*/true); },
      [](const Tensor& v) {
        return torch::ctc_loss(v.log_softmax(2), torch::ones({3, 5}), {20, 9, 14}, {5, 2, 3});
      },
      [&](const Tensor& v) {
        return std::get<0>(
            torch::lstm(v, {state, state}, weights, false, 1, 0, true, false, false));
      }};
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread is at work
  for (const auto& function : functions) {
    torch::manual_seed(1);
    const Tensors expected = torch::autograd::grad({function(x).sum()}, {x});
    torch::manual_seed(1);
    mallopt(M_PERTURB, 1);
    const Tensor loss = checkpoint(function, x).sum();
    mallopt(M_PERTURB, 2);
    expect_identical(torch::autograd::grad({loss}, {x}), expected);
  }
  mallopt(M_PERTURB, 0);
  // NOLINTEND(concurrency-mt-unsafe)
}

}  // namespace
}  // namespace snug_torch::test
