// Models of any shape, seen through a loss of the host's own.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "host_arrays.hpp"

namespace snug {
namespace {

using namespace layers;

/// An image and a vector, with branches, shared weights and joins along several axes.
Model tangle() {
  Model model;
  const auto image = model.input({2, 4, 3});
  const auto features = model.input({5});
  const Layer filter = conv2d(2, 3, {.padding = 1}).named("filter");
  const auto once = model.add(filter, image);
  const auto twice = model.add(filter, model.add(tanh(), once));
  const auto deep = model.add(concat(), {model.add(sum(), {image, once, twice}), image});
  const auto wide = model.add(concat(-1), {deep, model.add(linear(2), deep)});
  const auto flat = model.add(flatten(), model.add(concat(1), {wide, wide}));
  model.add(linear(3), model.add(concat(), {model.add(gelu(), flat), features}));
  return model;
}

TEST(Model, ConcatAndSumFollowPyTorchsOrder) {
  for (const bool through_images : {false, true})
    for (const auto& [axis, expected] :
         {std::pair<Index, std::vector<float>>{0, {1, 2, 3, 4, 2, 4, 6, 8}},
          {1, {1, 2, 2, 4, 3, 4, 6, 8}},
          {-1, {1, 2, 2, 4, 3, 6, 4, 8}}}) {
      Model model;
      const auto x = model.input({2, 2, 1});
      const auto same = through_images ? model.add(max_pool2d(1), x) : x;
      model.add(concat(axis), {x, model.add(sum(), {same, x})});
      EXPECT_EQ(
          Trainer(model, {.own_loss = true}).predict(HostArray{{1, 2, 2, 1}, {1, 2, 3, 4}}).values,
          expected);
    }
}

TEST(Model, EveryGradientMatchesFiniteDifferences) {
  Trainer trainer(tangle(), {.json = micro_batches_of(2), .own_loss = true});
  std::vector inputs{noise({3, 2, 4, 3}), noise({3, 5}, 1)};
  const HostArray dy = noise({3, 3}, 2);
  trainer.forward({inputs[0], inputs[1]});
  trainer.backward(dy);

  const auto expect_slopes = [&](std::span<float> values, const DenseArray<float>& gradient) {
    for (std::size_t i = 0; i < values.size(); i += 3) {
      const float middle = values[i];
      const auto loss_at = [&](float step) {
        values[i] = middle + step;
        const OwnedArray y = trainer.predict({inputs[0], inputs[1]});
        values[i] = middle;
        return std::inner_product(y.values.begin(), y.values.end(), dy.values.begin(), 0.0);
      };
      EXPECT_NEAR(gradient.values[i], (loss_at(0.01F) - loss_at(-0.01F)) / 0.02, 2e-3);
    }
  };
  ASSERT_EQ(trainer.weights().size(), 6);
  for (const Weight& weight : trainer.weights())
    expect_slopes(weight.values.values, *weight.gradient);
  for (std::size_t i = 0; i < 2; ++i) expect_slopes(inputs[i].values, trainer.input_gradient(i));
}

Model random_dag(unsigned seed) {
  std::mt19937 bits(seed);
  Model model;
  std::vector values{model.input({64})};
  const Layer shared = linear(64).named("shared");
  const std::vector kinds{linear(64), shared, gelu(), dropout(0.2), layer_norm(), batch_norm()};
  for (int count = 0; count < 14; ++count) {
    auto x = values.back();
    if (bits() % 3 == 0) x = model.add(sum(), {x, values[bits() % values.size()]});
    if (bits() % 5 == 0)
      x = model.add(linear(64), model.add(concat(), {x, values[bits() % values.size()]}));
    values.push_back(model.add(kinds[bits() % kinds.size()], x));
  }
  return model;
}

TEST(Model, AnyDagGivesTheSameBitsUnderEveryPlan) {
  const HostArray x = noise({1024, 64});
  const HostArray dy = noise({1024, 64}, 1);
  for (unsigned seed = 0; seed < 3; ++seed) {
    const Model model = random_dag(seed);
    const auto run = [&](const char* strategy) {
      TrainerOptions options{.batch = 1024,
                             .strategy = strategy,
                             .json = micro_batches_of(seed == 0 ? 600 : 1024),
                             .own_loss = true};
      options.budget = minimum_budget(model, options);
      Trainer trainer(model, options);
      trainer.forward(x);
      trainer.backward(dy);
      trainer.update();
      return std::pair(weights_of(trainer), copy_of(trainer.input_gradient()));
    };
    const auto expected = run("none");
    for (const char* strategy : {"all", "sqrt", "cost_based", "adaptive", "optimal"})
      EXPECT_TRUE(run(strategy) == expected) << strategy << ", seed " << seed;
  }
}

TEST(OwnLoss, LearnsWhatTheSameLossInSnugDoes) {
  const Model model({4}, {linear(8), batch_norm(), relu(), dropout(), linear(2)});
  const HostArray x = noise({12, 4});
  const HostArray y = noise({12, 2}, 1);
  for (const Index micro_batch : {12, 5}) {
    const std::string json = micro_batches_of(
        micro_batch, R"(, "loss": "mse", "optimizer": {"type": "sgd", "lr": 0.1, "momentum": 0.9,
                        "clip_norm": 0.5, "warmup_steps": 2})");
    Trainer inside(model, {.batch = 12, .json = json});
    Trainer outside(model, {.batch = 12, .json = json, .own_loss = true});
    for (int step = 0; step < 4; ++step) {
      inside.step(x, y);
      HostArray dy{y.extents, copy_of(outside.forward(x))};
      for (std::size_t i = 0; i < dy.values.size(); ++i)
        dy.values[i] = (dy.values[i] - y.values[i]) / 12;
      // Neither of these may disturb the pass that is under way.
      if (step == 1) outside.predict(noise({20, 4}, 2));
      if (step == 2) outside.set_budget(gib);
      outside.backward(dy);
      outside.update();
    }
    EXPECT_THAT(weights_of(outside), is_near(weights_of(inside)));
  }
}

TEST(OwnLoss, GivesATiedTableOneGradientUnderAnyMicroBatch) {
  for (const Index vocabulary : {50, 2100}) {
    const auto gradients = [&](Index micro_batch) {
      const std::string model = R"(, "model": {"type": "transformer", "config": {
          "model_type": "gpt2", "n_layer": 1, "n_embd": 8, "n_head": 1, "n_positions": 6,
          "vocab_size": )" + std::to_string(vocabulary) +
                                "}}";
      Trainer trainer({.batch = 5, .json = micro_batches_of(micro_batch, model), .own_loss = true});
      trainer.forward(HostArray{{5, 6}, labels(30, 11).values});
      trainer.backward(noise({5, 6, vocabulary}));
      return gradients_of(trainer);
    };
    EXPECT_EQ(gradients(2), gradients(5));
  }
}

TEST(OwnLoss, CallsOutOfOrderAreRefused) {
  Trainer trainer({{4}, {linear(2)}}, {.own_loss = true});
  const HostArray x = noise({3, 4});
  const HostArray dy = noise({3, 2});
  EXPECT_ERROR(trainer.backward(dy), "needs a forward pass");
  EXPECT_ERROR(trainer.step(x, dy), "has no loss");
  trainer.forward(x);
  EXPECT_ERROR(trainer.input_gradient(), "until backward has run");
  EXPECT_ERROR(trainer.update(), "needs a backward pass");
  EXPECT_ERROR(trainer.backward(noise({2, 2})), "2 samples in the output gradient, but 3");
  trainer.backward(dy);
  const std::vector<float> gradients = gradients_of(trainer);
  trainer.backward(dy);
  EXPECT_EQ(gradients_of(trainer), gradients);
  EXPECT_ERROR(trainer.input_gradient(1), "no input 1");
  trainer.update();
  EXPECT_ERROR(trainer.update(), "needs a backward pass");
  EXPECT_ERROR(trainer.backward(dy), "with the present weights");

  const Workspace folder;
  trainer.save(folder / "snapshot");
  trainer.forward(x);
  trainer.backward(dy);
  trainer.load(folder / "snapshot");
  EXPECT_ERROR(trainer.update(), "needs a backward pass");
}

TEST(Model, FrozenWeightsHaveNoGradient) {
  Model model({4}, {linear(4).named("base"), linear(2)});
  model.freeze("base.*");
  Trainer trainer(model, {.keep_gradients = true});
  const Workspace folder;
  const Trainer earlier({{4}, {linear(4).named("base"), linear(2)}}, {.json = R"({"seed": 1})"});
  earlier.save(folder / "snapshot");
  trainer.load_weights(folder / "snapshot");
  const std::vector<float> before = copy_of(earlier.weight("base.weight"));
  trainer.step(noise({3, 4}), labels(3, 2));
  EXPECT_EQ(copy_of(trainer.weight("base.weight")), before);
  EXPECT_ERROR(trainer.gradient("base.weight"), "is not trained");
}

TEST(Model, WrongWiringIsNamed) {
  const auto error_in = [](const auto& build) {
    return error_of([&] {
      Model model;
      build(model, model.input({4}));
      estimate(model, {});
    });
  };
  using testing::HasSubstr;
  using Value = Model::Value;
  EXPECT_THAT(error_in([](Model&, Value) {}), HasSubstr("has no layers"));
  EXPECT_THAT(error_in([](Model& m, Value x) { m.add(linear(2), {x, x}); }),
              HasSubstr("takes one input"));
  EXPECT_THAT(error_in([](Model& m, Value) { m.add(linear(2), m.input({2})); }),
              HasSubstr("no layer reads input 0"));
  EXPECT_THAT(error_in([](Model& m, Value x) { m.add(relu(), x), m.add(linear(2), x); }),
              HasSubstr("nothing reads layer 0 (relu)"));
  EXPECT_THAT(error_in([](Model& m, Value x) { m.add(sum(), {x, m.add(linear(2), x)}); }),
              HasSubstr("cannot add [4] and [2]"));
  EXPECT_THAT(error_in([](Model& m, Value x) { m.add(concat(1), {x, x}); }),
              HasSubstr("[4] has no axis 1"));
  EXPECT_THAT(error_in([](Model& m, Value x) {
                m.add(linear(2).named("a"), m.add(linear(2).named("a"), x));
              }),
              HasSubstr(R"(the shared weight "a.weight")"));
  EXPECT_THAT(
      error_in([](Model& m, Value x) { m.add(relu().named("a"), m.add(linear(2).named("a"), x)); }),
      HasSubstr("both a linear and a relu"));
  EXPECT_ERROR(estimate({{4}, {linear(4).named("1"), linear(4)}}, {}), "another layer's number");
  EXPECT_ERROR(linear(0), "out must be");
  EXPECT_ERROR(dropout(2), "from 0 to 1");
  EXPECT_ERROR(dropout(std::nan("")), "layer.p must be a number from 0 to 1, not NaN");
  EXPECT_ERROR(Model().input({3, 0}), "axes of at least 1");
  EXPECT_ERROR(Model().add(relu(), Value{}), "another model");
}

}  // namespace
}  // namespace snug
