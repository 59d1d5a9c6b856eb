// Every sum has one order: random models give one result under any micro-batch, threads and
// padding.
#include <array>
#include <format>

#include "draw.hpp"

namespace snug {
namespace {

/// Random tokens, in rows of mixed lengths.
class Rows final : public data::Dataset {
 public:
  /// Unless it `tells` the lengths, every row is padded to the whole sequence.
  Rows(std::vector<Index> lengths, const data::SampleFormat& format, bool tells = true)
      : lengths_(std::move(lengths)),
        tells_(tells),
        tokens_(data::synthetic_dataset(size(), RandomKey(1), format)) {}

  Index size() const override { return std::ssize(lengths_); }
  std::optional<Index> length(Index index) const override {
    return tells_ ? std::optional(lengths_[index]) : std::nullopt;
  }
  void read(Index index, const TensorView& input, const TensorView& target) const override {
    tokens_->read(index, input, target);
    for (Index at = lengths_[index]; at < input.elements(); ++at) {
      input.as<std::int32_t>()[at] = 0;
      if (target.shape.rank() > 0) target.as<std::int32_t>()[at] = ignored_target;
    }
  }

 private:
  std::vector<Index> lengths_;
  bool tells_;
  data::DatasetPtr tokens_;
};

struct Cut {
  Index micro_batch;
  int threads;
};

struct Outcome {
  std::vector<std::byte> state;
  std::vector<double> reported;
};

class OneOrder : public testing::TestWithParam<unsigned> {
 protected:
  OneOrder() {
    std::vector all = bf16_arithmetics();
    all.push_back(Arithmetic::Float32);
    cpu.arithmetic = all[GetParam() % all.size()];
    const std::vector isas = kernels::supported_isas();
    cpu.isa = draw.chance(70) ? isas.back() : isas[draw.between(0, std::ssize(isas) - 1)];
  }

  /// The velocity holds the gradients, so equal state means equal gradients.
  void choose(const std::string& model) {
    run = synthetic_run(model, std::format(R"(, "optimizer": {{"type": "sgd", "momentum": 0.5{}}})",
                                           draw.chance(50) ? R"(, "clip_norm": 0.1)" : ""));
    network = network_of(run.model, input_shape(run, run.data.source));
  }
  data::SampleFormat format() const { return gradient_program(run, network, cpu).format; }

  /// Of two updates.
  Outcome train(const data::Dataset& dataset, Cut cut) {
    cpu.threads = cut.threads;
    const Program program =
        with_update(gradient_program(run, network, cpu, draw.chance(50)), run.optimizer, Catalog());
    const Index batch = dataset.size() / 2;
    Rig rig(program, request_for(program, batch, cut.micro_batch, "none"));
    rig.poison_dead_space();
    Outcome outcome;
    for (const Index first : {Index{0}, batch}) {
      const Totals totals = rig.update(dataset, first, batch, 0.01);
      EXPECT_TRUE(std::isfinite(totals.loss));
      outcome.reported.insert(outcome.reported.end(),
                              {totals.loss, totals.hits, totals.gradient_norm.value_or(0)});
    }
    outcome.state = rig.state();
    return outcome;
  }

  void expect_same(const Outcome& expected, const data::Dataset& dataset, Cut cut) {
    SCOPED_TRACE(std::format("micro-batch {}, threads {}", cut.micro_batch, cut.threads));
    const Outcome outcome = train(dataset, cut);
    EXPECT_EQ(outcome.reported, expected.reported);
    EXPECT_TRUE(outcome.state == expected.state);
  }

  /// Micro-batches are multiples of `unit`, or else the batch.
  void expect_one_result(const data::Dataset& dataset, Index unit = 1) {
    const Index batch = dataset.size() / 2;
    const Outcome expected = train(dataset, {batch, 1});
    const Index units = divide_up(batch, unit);
    for (const Index size : {Index{1}, draw.between(1, units), units})
      expect_same(expected, dataset, {std::min(size * unit, batch), draw.one_of({2, 3, 5})});
  }
  void expect_one_result(Index batch, Index unit = 1) {
    expect_one_result(*data::synthetic_dataset(2 * batch, RandomKey(1), format()), unit);
  }

  /// With pairs of bf16, a linear layer on plain vectors needs whole units of depth.
  Index vector_unit() const { return cpu.multiplies_pairs() ? 32 : 1; }

  std::string activation() {
    return std::format(R"({{"type": "{}"}})",
                       draw.one_of({"relu", "gelu", "silu", "tanh", "sigmoid", "dropout"}));
  }

  std::string convnet(const char* norm) {
    std::string layers;
    for (const bool suits_winograd : {false, true, true, draw.chance(50), false}) {
      // Of the channels, the last are shared by threads, and the first are not.
      const Index out = draw.one_of({16, 20, 36, 84});
      const Index kernel = suits_winograd ? 3 : draw.one_of({1, 2, 3, 5});
      const bool is_plain = suits_winograd || layers.empty();
      layers += std::format(
          R"({{"type": "conv2d", "out": {}, "kernel": {}, "padding": {}, "stride": {}, "groups": {}}},)",
          out, kernel, kernel / 2, is_plain ? 1 : draw.between(1, 2),
          is_plain ? 1 : draw.one_of({1, 4}));
      layers += (draw.chance(60) ? norm : activation()) + ",";
      if (suits_winograd && draw.chance(50))
        layers += R"({"type": "max_pool2d", "kernel": 2, "padding": 1},)";
    }
    // A linear layer at the end would hold pairs of bf16 to large micro-batches.
    return std::format(
        R"({{"type": "sequential", "input": [3, {}, {}], "layers": [{}{{"type": "global_avg_pool"}}]}})",
        draw.between(5, 30), draw.between(5, 30), layers);
  }

  std::string transformer(Index length) {
    const char* family = draw.one_of({"gpt2", "gpt2", "llama", "mistral", "qwen2", "qwen3"});
    std::string config =
        std::format(R"("model_type": "{}", "vocab_size": {}, "tie_word_embeddings": {}, )", family,
                    draw.one_of({37, 37, 2060}), draw.chance(70));
    if (family == std::string("gpt2"))  // which has dropout by default
      config +=
          std::format(R"("n_embd": 40, "n_head": 2, "n_layer": 1, "n_positions": {})", length);
    else
      config += std::format(
          R"("hidden_size": 40, "intermediate_size": 52, "head_dim": 10, "num_attention_heads": 4,
          "num_key_value_heads": 2, "num_hidden_layers": 1, "attention_dropout": 0.1,
          "pad_token_id": 0, "max_position_embeddings": {})",
          length);
    if (family == std::string("mistral"))
      config += std::format(R"(, "sliding_window": {})", draw.between(2, length / 2));
    return std::format(R"({{"type": "transformer", "config": {{{}}}{}}})", config,
                       draw.chance(20) ? R"(, "lora": {"rank": 3, "dropout": 0.1})" : "");
  }

  std::vector<Index> lengths_up_to(Index most, Index count) {
    std::vector<Index> lengths(count);
    for (Index& length : lengths) length = draw.between(draw.chance(70) ? most / 2 : 1, most);
    return lengths;
  }

  Draw draw{GetParam()};
  Cpu cpu;
  config::Run run;
  Network network;
};

TEST_P(OneOrder, InPerceptrons) {
  std::string layers;
  for (Index left = 3; left > 0; --left) {
    layers += std::format(R"({{"type": "linear", "out": {}}},)", 2 * draw.between(5, 170));
    layers +=
        draw.one_of({"", R"({"type": "layer_norm"},)", R"({"type": "group_norm", "groups": 2},)"});
    layers += activation() + ",";
  }
  const std::string model = std::format(
      R"({{"type": "sequential", "input": [{}], "layers": [{}{{"type": "linear", "out": 7}}]}})",
      draw.between(3, 300), layers);
  SCOPED_TRACE(model);
  choose(model);
  expect_one_result(draw.between(70, 150), vector_unit());
}

TEST_P(OneOrder, InConvolutions) {
  const std::string model = convnet(R"({"type": "group_norm", "groups": 4})");
  SCOPED_TRACE(model);
  choose(model);
  expect_one_result(5);
}

TEST_P(OneOrder, InBatchNormOnAnyThreads) {
  const std::string model = convnet(R"({"type": "batch_norm"})");
  SCOPED_TRACE(model);
  choose(model);
  const auto dataset = data::synthetic_dataset(10, RandomKey(1), format());
  expect_same(train(*dataset, {5, 1}), *dataset, {5, draw.one_of({2, 3, 5})});
}

TEST_P(OneOrder, InTransformers) {
  const std::string model = transformer(draw.one_of({7, 32, 45, 64}));
  SCOPED_TRACE(model);
  choose(model);
  expect_one_result(5);
}

TEST_P(OneOrder, InRowsOfMixedLengths) {
  const Index length = draw.between(8, 100);
  const std::string model = transformer(length);
  SCOPED_TRACE(model);
  choose(model);
  expect_one_result(Rows(lengths_up_to(length, 12), format()));
}

TEST_P(OneOrder, InClassifiersOfTexts) {
  const Index length = draw.between(8, 220);
  const std::string model = std::format(
      R"({{"type": "transformer", "task": "classify", "config": {{"model_type": "{}",
      "vocab_size": 37, "hidden_size": 40, "intermediate_size": 52, "num_attention_heads": 4,
      "num_hidden_layers": 2, "max_position_embeddings": {}}}}})",
      draw.one_of({"bert", "roberta", "llama"}), length + 2);
  SCOPED_TRACE(model);
  choose(model);
  expect_one_result(Rows(lengths_up_to(length, 10), format()));
}

TEST_P(OneOrder, InClassifiersOfPictures) {
  // ResNet's last stage is wide enough to be convolved as one product.
  const std::string model = draw.chance(50) ? R"({"type": "transformer", "config": {
      "model_type": "vit", "image_size": 12, "patch_size": 4, "hidden_size": 20,
      "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2}})"
                                            : R"({"type": "transformer", "config": {
      "model_type": "resnet", "embedding_size": 4, "hidden_sizes": [16, 260], "depths": [1, 1]},
      "freeze_statistics": true})";
  choose(model);
  if (run.model.freezes_statistics) network = network_of(run.model, {3, 70, 50});
  expect_one_result(5);
}

// Long enough for several blocks of keys, and for a window to need several runs of queries.
TEST_P(OneOrder, WhateverARowIsPaddedTo) {
  const Index length = draw.between(200, 600);
  const std::string model = transformer(length);
  SCOPED_TRACE(model);
  choose(model);
  std::vector lengths = lengths_up_to(length, 4);
  std::ranges::sort(lengths, std::greater());  // as the loader would, if it knew them
  expect_same(train(Rows(lengths, format()), {1, 1}), Rows(lengths, format(), /*tells=*/false),
              {2, 3});
}

INSTANTIATE_TEST_SUITE_P(Seeds, OneOrder, testing::Range(0U, 12U));

TEST(MicroBatchUnit, IsWhatThePlannerPicksMultiplesOf) {
  const config::Run vectors = synthetic_run(R"({"type": "sequential", "input": [64], "layers": [
      {"type": "repeat", "times": 4, "layers": [{"type": "linear", "out": 64}, {"type": "tanh"}]}]})");
  const config::Run sequences = synthetic_run(R"({"type": "transformer", "config": {
      "model_type": "gpt2", "vocab_size": 19, "n_embd": 8, "n_head": 2, "n_layer": 1}})");
  EXPECT_EQ(micro_batch_unit(program_of(vectors).graph), 1);
  EXPECT_EQ(micro_batch_unit(program_of(sequences, 2, Arithmetic::Bf16Emulated).graph), 1);

  const config::Run pooled =
      synthetic_run(R"({"type": "transformer", "task": "classify", "config": {
      "model_type": "bert", "vocab_size": 19, "hidden_size": 12, "num_hidden_layers": 1}})");
  EXPECT_EQ(micro_batch_unit(program_of(pooled, 2, Arithmetic::Bf16Emulated).graph), 1);

  const Program program = program_of(vectors, 2, Arithmetic::Bf16Emulated);
  PlanRequest request = request_for(program, 1000, 1, "none");
  request.micro_batch.reset();
  request.micro_batch_unit = micro_batch_unit(program.graph);
  for (request.budget = 0; request.budget < mib; request.budget += 100 * kib)
    EXPECT_EQ(find_plan(Catalog(), request).choice.micro_batch % 32, 0) << request.budget;
}

}  // namespace
}  // namespace snug
