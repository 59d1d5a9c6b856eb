// Faults that other trainers have shipped, each with its right value.
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>

#include "rig.hpp"

namespace snug {
namespace {

constexpr auto strategies = {"none",       "all",      "uniform", "sqrt",
                             "cost_based", "adaptive", "optimal", "anneal"};
constexpr float ignored = NAN;

/// Samples of one number each. The target is 0, or ignored.
class Items final : public data::Dataset {
 public:
  Items(std::initializer_list<float> values) : values_(values) {}
  explicit Items(std::vector<float> values) : values_(std::move(values)) {}
  Index size() const override { return std::ssize(values_); }
  void read(Index index, const TensorView& input, const TensorView& target) const override {
    const bool counts = !std::isnan(values_[index]);
    std::fill_n(input.floats(), input.elements(), counts ? values_[index] : 0);
    *target.as<std::int32_t>() = counts ? 0 : ignored_target;
  }

 private:
  std::vector<float> values_;
};

struct Ones {
  static OpTraits traits() { return {"ones"}; }
  static void run(const Call& call) { std::fill_n(call.out(), call.outputs[0].elements(), 1.0F); }
};

struct Total {
  static OpTraits traits() { return {"total"}; }
  static void run(const Call& call) {
    const Index width = call.inputs[0].row(0).elements();
    std::fill_n(call.out(), call.outputs[0].elements(), 0.0F);
    for (Index i = 0; i < call.inputs[0].elements(); ++i)
      call.out()[i / width * 2] += call.in(0)[i];
  }
  static void gradient(Backward& back) { back.emit({0}, Ones{}, {}); }
};

/// A loss that is the sum of x.
TensorId total(Graph& graph, TensorId x) {
  const TensorId scores = graph.compute(Total{}, {x}, {2});
  graph.tensor(scores).result = true;
  return scores;
}

/// A 1 x 1 linear layer of its own.
TensorId times(Graph& graph, TensorId x, const std::string& name, float value) {
  graph.begin_layer(name + std::to_string(graph.layers().size()), "linear");
  return ops::linear(graph, x, graph.parameter(name, {1, 1}, {.scale = value}), std::nullopt);
}

TensorId one_weight(Graph& graph, TensorId x) { return times(graph, x, "w", 1); }

Program program_for(const std::function<TensorId(Graph&, TensorId)>& model,
                    const config::Optimizer& optimizer = {"sgd"}) {
  Program program{Graph(Cpu{})};
  program.inputs = {program.graph.input("x", {{1}})};
  program.target = program.graph.input("target", {{}, DType::I32});
  program.scores = total(program.graph, model(program.graph, program.inputs[0]));
  program.gradients = differentiate(program.graph, program.scores);
  program.gradient_norm = add_update(program.graph, program.gradients, optimizer, Catalog());
  return program;
}

/// Calls `check` after one update of size 1, under each strategy's smallest plan.
void for_each_plan(const Program& program, const Items& items,
                   const std::function<void(const Rig&, const Totals&)>& check) {
  for (const char* strategy : strategies) {
    SCOPED_TRACE(strategy);
    PlanRequest request = request_for(program, items.size(), items.size(), strategy);
    request.budget = 0;
    Rig rig(program, request);
    rig.poison_dead_space();
    check(rig, rig.update(items, 0, items.size(), 1));
  }
}

TEST(Recomputation, DropoutKeepsItsMask) {
  // Each of b's 64 gradients is its element of the mask, and they add up to the loss.
  const Program program = program_for([](Graph& graph, TensorId x) {
    graph.begin_layer("ones", "linear");
    x = ops::linear(graph, x, graph.parameter("w", {64, 1}, {.scale = 1}),
                    graph.parameter("b", {64}, {}));
    x = ops::activation(graph, ops::dropout(graph, x, 0.5F), kernels::Activation::Relu);
    graph.begin_layer("last", "add");
    return x;
  });
  for_each_plan(program, {1}, [](const Rig& rig, const Totals& totals) {
    const auto kept = std::count(rig["b"].floats(), rig["b"].floats() + 64, -2.0F);
    EXPECT_EQ(kept + std::count(rig["b"].floats(), rig["b"].floats() + 64, 0.0F), 64);
    EXPECT_EQ(totals.loss, 2.0 * static_cast<double>(kept));
    EXPECT_NEAR(static_cast<double>(kept), 32, 16);
  });
}

TEST(Recomputation, RunningStatisticsUpdateOnce) {
  const Program program = program_for([](Graph& graph, TensorId x) {
    graph.begin_layer("norm", "batch_norm");
    x = nn::build_layer(graph, nn::Mode::Train, {.type = "batch_norm"}, std::vector<nn::Value>{{x}},
                        "norm", "norm")
            .id;
    return one_weight(graph, one_weight(graph, one_weight(graph, x)));
  });
  for_each_plan(program, {1, 3}, [](const Rig& rig, const Totals&) {
    EXPECT_FLOAT_EQ(rig.scalar("norm.running_mean"), 0.2F);
    EXPECT_FLOAT_EQ(rig.scalar("norm.running_var"), 1.1F);
    EXPECT_EQ(*rig["norm.num_batches_tracked"].as<std::int64_t>(), 1);
  });
}

TEST(Recomputation, AFrozenWeightStopsNoOtherGradient) {
  const Program program = program_for([](Graph& graph, TensorId x) {
    const TensorId base = times(graph, x, "W", 1);
    nn::freeze(graph, std::vector<std::string>{"W"});
    return ops::add(graph, base, times(graph, times(graph, x, "A", 3), "B", 0));
  });
  for (const TensorId id : program.graph.tensors().ids())
    EXPECT_NE(program.graph.tensors()[id].name, "W/gradient");
  for_each_plan(program, {2}, [](const Rig& rig, const Totals&) {
    EXPECT_EQ(rig.scalar("B"), 0 - 6);
    EXPECT_EQ(rig.scalar("A"), 3 - 0);
    EXPECT_EQ(rig.scalar("W"), 1);
  });
}

TEST(Recomputation, TiedWeightsHaveOneGradientAndOneState) {
  const Program program = program_for(
      [](Graph& graph, TensorId x) { return times(graph, times(graph, x, "w", 3), "w", 3); },
      {"sgd", R"({"momentum": 0.9})"});
  EXPECT_EQ(program.graph.persistent_tensors().size(), 2U);
  for_each_plan(program, {2},
                [](const Rig& rig, const Totals&) { EXPECT_EQ(rig.scalar("w/velocity"), 12); });
}

TEST(Recomputation, AnInPlaceOpKeepsItsGradient) {
  // zeros + p, as the bias of a layer that five samples pass through.
  const Program program = program_for([](Graph& graph, TensorId x) {
    graph.begin_layer("shift", "linear");
    x = ops::linear(graph, x, graph.parameter("w", {1, 1}, {}),
                    graph.parameter("p", {1}, {.scale = 1}));
    graph.begin_layer("relu", "relu");
    return ops::activation(graph, x, kernels::Activation::Relu);
  });
  for (const char* strategy : strategies) {
    Rig rig(program, request_for(program, 5, 5, strategy));
    rig.update(Items{0, 0, 0, 0, 0}, 0, 5, 1, false);
    EXPECT_EQ(rig.scalar("p"), 1 - 5) << strategy;
  }
}

/// The gradient of w, when an item's loss is w x.
float gradient_of(const Items& items, Index micro_batch,
                  const config::Optimizer& optimizer = {"sgd"}) {
  // An ignored item has x = 0, so it adds nothing to the sum.
  const Program program = program_for(one_weight, optimizer);
  Rig rig(program, request_for(program, items.size(), micro_batch, "none"));
  rig.poison_dead_space();
  rig.update(items, 0, items.size(), 1);
  return 1 - rig.scalar("w");
}

TEST(Accumulation, IsNoMeanOfMeans) { EXPECT_EQ(gradient_of({0, 0, 0, 8}, 3), 2); }

TEST(Accumulation, ClipsTheSum) {
  EXPECT_EQ(gradient_of({10, -9}, 1, {.type = "sgd", .clip_norm = 1}), 0.5);
}

TEST(Accumulation, PassesOverIgnoredTargets) {
  EXPECT_EQ(gradient_of({ignored, ignored, 2, 4}, 2), 3);
  EXPECT_EQ(gradient_of({2, 4, ignored}, 2), 3);
  EXPECT_EQ(gradient_of({ignored, ignored}, 1, {"adamw"}), 0);
}

TEST(Accumulation, DecaysOncePerUpdate) {
  const Program program = program_for(one_weight, {.weight_decay = 0.1});
  Rig rig(program, request_for(program, 3, 1, "none"));
  rig.update(Items{1, 2, 3}, 0, 3, 0.1);
  EXPECT_FLOAT_EQ(rig.scalar("w"), 0.89F);
}

TEST(Accumulation, ScalesAShortLastBatchByItsOwnSize) {
  const Program program = program_for(one_weight);
  Rig rig(program, request_for(program, 4, 1, "none"));
  const Items items{1, 1, 1, 1, 1, 1};
  rig.update(items, 0, 4, 1);
  EXPECT_EQ(rig.scalar("w"), 0);
  rig.update(items, 4, 2, 1);
  EXPECT_EQ(rig.scalar("w"), -1);
}

TEST(Accumulation, TakesEverySampleOfAnUnevenBatch) {
  const Program program = program_for(one_weight);
  Rig rig(program, request_for(program, 100, 32, "none"));
  int micro_batches = 0;
  rig.executor().observe([&](std::size_t step) { micro_batches += step == 0 ? 1 : 0; });
  std::vector<float> values(100);
  std::iota(values.begin(), values.end(), 1);
  rig.update(Items(values), 0, 100, 1, false);
  EXPECT_EQ(micro_batches, 4);
  EXPECT_EQ(rig.scalar("w"), 1 - 5050);
}

TEST(Accumulation, ProbesTheSameSamplesAtAnyMicroBatch) {
  for (const bool mean : {true, false})
    for (const auto clip : {std::optional<double>(), std::optional(0.1)})
      for (Index micro_batch = 1; micro_batch < 6; ++micro_batch) {
        const Program program = program_for(one_weight, {.type = "sgd", .clip_norm = clip});
        Rig rig(program, request_for(program, 6, micro_batch, "none"));
        const Totals totals = rig.run(Items{2, ignored, 4, 9, 5, 0}, 0, {6, mean, 3}, 1);
        EXPECT_EQ(totals.probe_counted, 2);
        EXPECT_DOUBLE_EQ(*totals.probe_gradient_norm, 3);
        EXPECT_DOUBLE_EQ(*totals.gradient_norm, 4);
      }
}

TEST(Accumulation, CostsNoMemoryPerMicroBatch) {
  const Program program = program_for(one_weight);
  EXPECT_EQ(Rig(program, request_for(program, 16, 8, "none")).choice().bytes,
            Rig(program, request_for(program, 512, 8, "none")).choice().bytes);
}

}  // namespace
}  // namespace snug
