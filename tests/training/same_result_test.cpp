// Saving memory never changes the result: random models, budgets, strategies and switches.
#include <array>
#include <cmath>
#include <random>

#include "rig.hpp"

namespace snug {
namespace {

class ModelMaker {
 public:
  explicit ModelMaker(unsigned seed) : random_(seed) {}

  bool chance(unsigned percent) { return random_() % 100 < percent; }
  std::string number(unsigned least, unsigned most) {
    return std::to_string(least + random_() % (most - least + 1));
  }

  std::string model() {
    if (chance(30)) return transformer();
    images_ = chance(50);
    return std::string(R"({"type": "sequential", "input": )") + (images_ ? "[4, 6, 5]" : "[24]") +
           (chance(30) ? R"(, "freeze": "0.*")" : "") + R"(, "layers": [)" + weighted() + "," +
           layers(0) + R"(, {"type": "flatten"}, {"type": "linear", "out": 3}]})";
  }

  std::string transformer() {
    const std::string vocabulary = chance(50) ? "19" : "4200";  // one tile, or three
    const bool llama = chance(50);
    const std::string config =
        llama
            ? R"("llama", "hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": )" +
                  number(1, 3) + R"(, "max_position_embeddings": )"
            : R"("gpt2", "n_embd": 16, "n_head": 2, "n_layer": )" + number(1, 4) +
                  R"(, "n_positions": )";
    std::string more = chance(30) ? R"(, "freeze": ["*embed*", "*.0.*"])" : "";
    if (!llama && !more.empty()) more = R"(, "freeze": ["wpe.*", "h.0.*"])";
    if (more.empty() && chance(30)) more = R"(, "lora": {"rank": 2})";
    return R"({"type": "transformer", "config": {"vocab_size": )" + vocabulary +
           R"(, "model_type": )" + config + number(3, 70) + "}" + more + "}";
  }

 private:
  std::string weighted() const {
    return images_ ? R"({"type": "conv2d", "out": 4, "kernel": 3, "padding": 1})"
                   : R"({"type": "linear", "out": 24})";
  }

  /// Each keeps the shape of its input.
  std::string layer(int depth) {
    constexpr std::array plain{"relu",    "gelu",    "silu",       "tanh",       "sigmoid",
                               "dropout", "dropout", "batch_norm", "batch_norm", "layer_norm"};
    if (chance(30)) return weighted();
    if (depth < 2 && chance(15))
      return R"({"type": "residual", "layers": [)" + layers(depth + 1) +
             (chance(30) ? R"(], "shortcut": [)" + weighted() : "") + "]}";
    if (depth < 1 && chance(10))
      return R"({"type": "repeat", "times": 3, "share": true, "layers": [)" + layers(2) + "]}";
    if (chance(10)) return R"({"type": "group_norm", "groups": 2})";
    if (images_ && chance(15))
      return R"({"type": "max_pool2d", "kernel": 3, "stride": 1, "padding": 1})";
    return std::string(R"({"type": ")") + plain[random_() % plain.size()] + "\"}";
  }

  std::string layers(int depth) {
    std::string list = layer(depth);
    for (auto count = depth == 0 ? 4 + random_() % 12 : random_() % 3; count > 0; --count)
      list += "," + layer(depth);
    return list;
  }

  std::mt19937 random_;
  bool images_ = false;
};

constexpr Index batch = 7;

std::vector<std::byte> trained_state(Rig& rig, const Program& program) {
  const auto dataset = data::synthetic_dataset(2 * batch, RandomKey(1), program.format);
  EXPECT_TRUE(std::isfinite(rig.update(*dataset, 0, batch).loss));
  EXPECT_TRUE(std::isfinite(rig.update(*dataset, batch, batch - 2).loss));
  return rig.state();
}

class SameResult : public testing::TestWithParam<unsigned> {
 protected:
  /// Every other seed is in bf16, which takes turns among the machine's ways.
  static Arithmetic arithmetic() {
    const std::vector all = bf16_arithmetics();
    return GetParam() % 2 == 0 ? Arithmetic::Float32 : all[GetParam() / 2 % all.size()];
  }
};

TEST_P(SameResult, UnderEveryStrategyBudgetAndSwitch) {
  ModelMaker maker(GetParam());
  const std::string model = maker.model();
  SCOPED_TRACE(model);
  // The velocity holds the gradients, so equal state means equal gradients.
  const Program program = program_of(
      synthetic_run(model, std::string(R"(, "optimizer": {"type": "sgd", "momentum": 0.5)") +
                               (maker.chance(30) ? R"(, "clip_norm": 1})" : "}")),
      2, arithmetic());
  const Index micro_batch = maker.chance(50) ? batch : 3;

  PlanRequest plain = request_for(program, batch, micro_batch, "none");
  plain.sharing.reuse = plain.sharing.in_place = plain.reorder = false;
  Rig reference(program, plain);
  const auto expected = trained_state(reference, program);

  for (const std::string strategy : {"none", "all", "uniform", "sqrt", "selective", "cost_based",
                                     "adaptive", "optimal", "anneal", "auto"}) {
    SCOPED_TRACE(strategy);
    PlanRequest request = request_for(program, batch, micro_batch, strategy);
    if (strategy == "auto") request.strategy.reset();
    if (strategy == "selective") request.options = R"({"layers": [2]})";
    request.sharing = {true, maker.chance(80), maker.chance(80), maker.chance(80)};
    request.reorder = maker.chance(80);
    const Bytes most = find_plan(Catalog(), request).choice.bytes;
    request.budget = 0;
    const Bytes least = find_plan(Catalog(), request).choice.bytes;
    request.budget = least + std::max<Bytes>(most - least, 0) * std::stoi(maker.number(0, 3)) / 4;

    Rig rig(program, request);
    ASSERT_LE(rig.choice().plan.arena_bytes, request.budget);
    rig.poison_dead_space();
    ASSERT_TRUE(trained_state(rig, program) == expected);
    EXPECT_EQ(rig.executor().counters(), rig.statistics().counters);
  }
}

TEST_P(SameResult, WithAnyAmountOffloaded) {
  ModelMaker maker(GetParam());
  const std::string model = maker.model();
  SCOPED_TRACE(model);
  const Program program =
      program_of(synthetic_run(model, maker.chance(50) ? R"(, "optimizer": {"clip_norm": 1})" : ""),
                 2, arithmetic());
  PlanRequest request = request_for(program, batch, maker.chance(50) ? batch : 3, "none");
  Rig reference(program, request);
  const auto expected = trained_state(reference, program);

  for (const std::string strategy : {"none", "sqrt", "cost_based", "auto"}) {
    SCOPED_TRACE(strategy);
    request.strategy = strategy;
    if (strategy == "auto") request.strategy.reset();
    request.sharing = {maker.chance(90), maker.chance(80), maker.chance(80), maker.chance(80)};
    request.reorder = maker.chance(80);
    request.budget = 0;
    request.tier.reset();
    const Bytes in_memory = find_plan(Catalog(), request).choice.bytes;
    // Links from far slower than these small ops to far faster.
    request.tier = {{std::pow(10, std::stoi(maker.number(8, 12))), 1e-6}, tensor_alignment};
    const Bytes least = find_plan(Catalog(), request).choice.bytes;
    request.budget = least + (in_memory - least) * std::stoi(maker.number(0, 7)) / 8;

    Rig rig(program, request, maker.chance(70));
    ASSERT_LE(rig.choice().plan.arena_bytes, request.budget);
    // A heuristic may meet a budget that is a little below the least that it offers.
    request.tier.reset();
    const bool fits_in_memory = find_plan(Catalog(), request).fits;
    ASSERT_TRUE(fits_in_memory || request.budget < in_memory);
    ASSERT_TRUE(rig.choice().offload || fits_in_memory);
    ASSERT_TRUE(trained_state(rig, program) == expected);
  }
}

TEST_P(SameResult, WithLogitsKeptAndWeightsPacked) {
  ModelMaker maker(GetParam());
  const std::string model = maker.transformer();
  SCOPED_TRACE(model);
  const config::Run run = synthetic_run(model);
  const Index micro_batch = maker.chance(30) ? batch : 3;
  const Program plain = program_of(run, 2, arithmetic());
  Rig reference(plain, request_for(plain, batch, micro_batch, "none"));

  const Program program = program_of(run, 2, arithmetic(), /*keeps_logits=*/true);
  Rig rig(program, request_for(program, batch, micro_batch, "all"));
  const Bytes all = PackedWeights::choose(program.graph, true, gib).bytes;
  EXPECT_EQ(all > 0, program.graph.cpu().multiplies_pairs());
  const Bytes room = maker.chance(70) ? all : all * 3 / 4;
  const PackedWeights::Choice packed = PackedWeights::choose(program.graph, true, room);
  EXPECT_LE(packed.bytes, room);
  rig.executor().keep_packed(packed.ops);
  rig.poison_dead_space();
  ASSERT_TRUE(trained_state(rig, program) == trained_state(reference, plain));

  // A weight that is written from outside must be packed again, though it is frozen.
  const auto reseed = [](Rig& each, const Graph& graph) {
    for (const TensorId id : graph.persistent_tensors())
      each.executor().write(id, [&](Index first, const TensorView& values) {
        nn::initialize(graph.tensors()[id], 1, first, values);
      });
  };
  reseed(rig, program.graph);
  reseed(reference, plain.graph);
  ASSERT_TRUE(trained_state(rig, program) == trained_state(reference, plain));
}

INSTANTIATE_TEST_SUITE_P(Seeds, SameResult, testing::Range(0U, 24U));

TEST(LeastBudget, RecomputesNothingWhereNoSpaceIsReused) {
  const Program program =
      program_of(synthetic_run(R"({"type": "sequential", "input": [64], "layers": [
      {"type": "repeat", "times": 12, "layers": [{"type": "linear", "out": 64}, {"type": "tanh"}]}]})"));
  for (const std::string strategy : {"optimal", "adaptive"}) {
    PlanRequest request = request_for(program, 64, 64, strategy);
    request.sharing.reuse = false;
    request.budget = 0;
    EXPECT_FALSE(find_plan(Catalog(), request).choice.recomputes()) << strategy;
  }
}

TEST(Dropout, DoesNotDependOnTheMicroBatch) {
  const Program program = program_of(synthetic_run(
      R"({"type": "transformer", "config": {"model_type": "gpt2", "vocab_size": 19, "n_embd": 8, "n_head": 2, "n_layer": 1, "n_positions": 9}})"));
  const auto dataset = data::synthetic_dataset(batch, RandomKey(1), program.format);
  const auto losses = [&](Index micro_batch) {
    Rig rig(program, request_for(program, batch, micro_batch, "none"));
    const double first = rig.update(*dataset, 0, batch, 0).loss;
    return std::pair(first, rig.update(*dataset, 0, batch, 0).loss);
  };
  const auto [first, second] = losses(batch);
  EXPECT_GT(std::abs(first - second), 1e-3) << "each update draws new masks";
  EXPECT_EQ(losses(2), std::pair(first, second));
}

}  // namespace
}  // namespace snug
