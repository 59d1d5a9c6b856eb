#include <torch/autograd.h>
#include <torch/nn/modules/conv.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "support.hpp"

namespace snug_torch::test {
namespace {

using Maker = std::function<nn::Sequential()>;

std::string settings(std::int64_t budget, const std::string& checkpointing = "{}") {
  return c10::str(R"({"memory": {"budget": )", budget, R"(}, "checkpointing": )", checkpointing,
                  "}");
}

nn::Sequential seeded(const Maker& make) {
  torch::manual_seed(0);
  return make();
}

nn::Sequential mixed() {
  nn::Sequential blocks;
  for (int block = 0; block < 8; ++block) blocks->push_back(Mixed());
  return blocks;
}

nn::Sequential deep_cnn() {
  nn::Sequential layers;
  for (int block = 0; block < 24; ++block) {
    layers->push_back(nn::Conv2d(nn::Conv2dOptions(block == 0 ? 3 : 16, 16, 3).padding(1)));
    layers->push_back(nn::BatchNorm2d(16));
    layers->push_back(function([](const Tensor& x) { return x.relu_(); }));
  }
  layers->push_back(function([](const Tensor& x) { return x.mean({2, 3}); }));
  return layers;
}

/// A maker of models, and an input.
struct Trial {
  Maker make;
  Tensor x;
  std::string checkpointing = "{}";
  bool casts = false;

  template <class Model>
  Tensor forward(Model& model) const {
    return cast(casts, [&] { return model->forward(x); });
  }

  /// The first step makes the gradients, which no budget covers.
  template <class Model>
  std::int64_t step_peak(Model model) const {
    const auto step = [&] {
      const Tensor output = forward(model);
      const Tensor loss = output.log_softmax(-1).mean();
      loss.backward();
    };
    step();
    return peak_of(step);
  }

  std::int64_t minimum() const {
    Budgeted model(seeded(make), settings(0, checkpointing));
    std::int64_t least = 0;
    cast(casts, [&] {
      try {
        model->plan(x);
      } catch (const BudgetError& error) {
        least = error.minimum();
      }
      return x;
    });
    return least;
  }

  void check(std::int64_t budget) const {
    nn::Sequential plain = seeded(make);
    Budgeted model(seeded(make), settings(budget, checkpointing));
    expect_identical(trace(*model, [&] { return forward(model); }),
                     trace(*plain, [&] { return forward(plain); }));
    EXPECT_LE(step_peak(model), budget) << model->plan(x).text;
  }

  void check_from_the_minimum() const {
    const std::int64_t least = minimum();
    check(least);
    check(least * 3 / 2);
  }
};

TEST(Budgeted, EveryStrategyChangesNoBit) {
  for (const std::string name :
       {"auto", "none", "all", "sqrt", "cost_based", "adaptive", "optimal", "anneal"}) {
    SCOPED_TRACE(name);
    Trial{mixed, torch::randn({512, 32}), R"({"strategy": ")" + name + R"("})"}
        .check_from_the_minimum();
  }
}

TEST(Budgeted, TiedAndFrozenWeightsInEitherModeAndUnderAutocast) {
  for (const bool training : {true, false})
    for (const bool casts : {false, true}) {
      const auto make = [=] {
        const Mixed tied;
        nn::Sequential blocks(Mixed(), tied, Mixed(), Mixed(), tied, Mixed());
        for (const int frozen : {0, 2})
          for (const Tensor& weight : blocks[frozen]->parameters()) weight.requires_grad_(false);
        blocks->train(training);
        return blocks;
      };
      Trial{make, torch::randn({512, 32}), "{}", casts}.check_from_the_minimum();
    }
}

void add_random_layers(nn::Sequential& layers, std::mt19937& random) {
  const auto kind = random() % 7;
  if (kind < 3) layers->push_back(nn::Linear(32, 32));
  if (kind == 1) layers->push_back(function([](const Tensor& x) { return x.view({-1, 32}); }));
  if (kind == 1 || kind == 2) layers->push_back(function([](Tensor x) { return torch::silu_(x); }));
  if (kind == 3) layers->push_back(Mixed());
  if (kind == 4) layers->push_back(function([](const Tensor& x) { return x.tanh(); }));
  if (kind == 5) layers->push_back(nn::Dropout(random() % 2 == 0 ? 0.3 : 0));
  if (kind == 6) {
    layers->push_back(function([](const Tensor& x) { return x.t(); }));
    layers->push_back(function([](const Tensor& x) { return x.sin().t().contiguous(); }));
  }
}

TEST(Budgeted, RandomChainsWithViewsAndWritesInPlace) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    const auto make = [=] {
      std::mt19937 random(seed);
      nn::Sequential layers;
      for (int count = 0; count < 10; ++count) add_random_layers(layers, random);
      layers->push_back(nn::Linear(32, 4 + random() % 64));
      return layers;
    };
    Trial{make, torch::randn({1024, 32})}.check_from_the_minimum();
  }
}

TEST(Budgeted, ADeepCnnInSharesOfItsPlainPeak) {
  const Trial trial{deep_cnn, torch::randn({16, 3, 16, 16})};
  const std::int64_t plain = trial.step_peak(deep_cnn());
  for (const int percent : {75, 50, 30}) trial.check(plain * percent / 100);
  const std::int64_t least = trial.minimum();
  trial.check(least);
  EXPECT_THAT(Budgeted(deep_cnn(), settings(least))->plan(trial.x).text,
              testing::ContainsRegex(R"(\(Conv2d\).* recomputed [0-9]+ times)"));
}

TEST(Budgeted, MeasuringLeavesNoTraceAndFitsTheBudget) {
  const Trial trial{deep_cnn, torch::randn({16, 3, 16, 16})};
  const std::int64_t budget = trial.step_peak(deep_cnn()) / 4;
  Budgeted model(deep_cnn(), settings(budget));
  const Tensors before = state_of(*model);
  EXPECT_LE(peak_of([&] { model->plan(trial.x); }), budget);
  expect_identical(state_of(*model), before);
}

TEST(Budgeted, EachShapeIsPlannedOnceAndNamesStay) {
  const Mixed block;
  Budgeted model(std::vector{nn::AnyModule(block), nn::AnyModule(Mixed())}, settings(1 << 20));
  EXPECT_TRUE(model->named_parameters()["0.up.weight"].is_same(block->up->weight));
  const Plan& first = model->plan(torch::randn({64, 32}));
  EXPECT_LT(model->plan(torch::randn({8, 32})).predicted_peak_bytes, first.predicted_peak_bytes);
  EXPECT_EQ(&model->plan(torch::randn({64, 32})), &first);
  EXPECT_THROW(model(torch::randn({8192, 32})), BudgetError);
  const torch::NoGradGuard no_gradients;
  EXPECT_EQ(model(torch::randn({8192, 32})).size(0), 8192);
}

TEST(Budgeted, AfterAChangeTheGradientIsRightOrTheBlockIsNamed) {
  int shifted = -1;
  const auto make = [&] {
    nn::Sequential layers;
    for (int block = 0; block < 8; ++block)
      layers->push_back(function([&shifted, block](const Tensor& x) {
        return x.sin().tanh() + (block == shifted ? 1 : 0);
      }));
    return layers;
  };
  const Tensor x = torch::randn({256, 32}).requires_grad_();
  const Tensors expected = torch::autograd::grad({make()->forward(x).sum()}, {x});
  Budgeted model(make(), settings(Trial{make, x}.minimum()));
  int refusals = 0;
  for (int block = 0; block < 8; ++block, shifted = -1) {
    const Tensor loss = model(x).sum();
    shifted = block;
    try {
      expect_identical(torch::autograd::grad({loss}, {x}), expected);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::StartsWith(c10::str("block \"", block, '"')));
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 0);
}

TEST(Budgeted, HooksOnWeightsSeeNoMeasuring) {
  Budgeted model(mixed(), settings(1 << 20));
  int calls = 0;
  model->parameters().front().register_hook([&](const Tensor&) { ++calls; });
  model(torch::randn({8, 32})).sum().backward();
  EXPECT_EQ(calls, 1);
}

TEST(Budgeted, WhatCannotWorkIsRefusedByName) {
  EXPECT_REFUSAL(Budgeted(mixed(), "{}"), "memory.budget needs a size");
  EXPECT_REFUSAL(Budgeted(mixed(), R"({"memory": {"budgt": 1}})"), "memory.budgt");
  EXPECT_REFUSAL(Budgeted(mixed(), settings(1, R"({"strategy": "optimum"})")), "optimal");
  EXPECT_REFUSAL(Budgeted(nn::Sequential(), settings(1)), "at least one block");

  Tensors cache;
  const auto caching = [&](const Tensor& x) {
    cache.push_back(x.detach());
    return torch::cat(cache).sin();
  };
  Budgeted model(nn::Sequential(Mixed(), function(caching)), settings(1 << 20));
  const Tensors before = state_of(*model);
  EXPECT_REFUSAL(model(torch::ones({4, 32})), R"(block "1" \(Functional\) gives another result)");
  expect_identical(state_of(*model), before);
}

TEST(Budgeted, TheResidentSizeFollowsTheBudget) {
  const auto resident = [] {
    std::int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * sysconf(_SC_PAGESIZE);
  };
  constexpr std::int64_t budget = 32 << 20;
  Budgeted model(seeded(deep_cnn), settings(budget));
  const Tensor x = torch::randn({32, 3, 32, 32});
  model(x.slice(0, 0, 2)).sum().backward();  // loads the kernels
  const std::int64_t before = resident();
  for (int step = 0; step < 2; ++step) model(x).sum().backward();
  EXPECT_GT(model->plan(x).plain_peak_bytes, 3 * budget);
  EXPECT_LT(resident() - before, budget * 5 / 4);
}

}  // namespace
}  // namespace snug_torch::test
