// Tiles and layer-major order change no bit: random models, micro-batches, threads and budgets.
#include <cmath>
#include <format>
#include <map>

#include "draw.hpp"

namespace snug {
namespace {

/// Its matrices and activations are several units of 32 rows long, and most end in a short one.
struct Sample {
  std::string model;
  Index batch;
  Index micro_batch_unit = 1;

  explicit Sample(Draw& draw) : batch(draw.between(3, 5)) {
    const Index kind = draw.between(0, 2);
    const Index inner = draw.between(100, 170);
    if (kind == 0) {
      model = std::format(
          R"({{"type": "sequential", "input": [{}], "layers": [{{"type": "linear", "out": {}}},
          {{"type": "gelu"}}, {{"type": "residual", "layers": [{{"type": "linear", "out": {}}},
          {{"type": "relu"}}, {{"type": "dropout"}}]}}, {{"type": "linear", "out": 3}}]}})",
          draw.between(5, 40), inner, inner);
      batch *= micro_batch_unit = 96;
      return;
    }
    const std::string config =
        kind == 1 ? std::format(R"("gpt2", "n_embd": 48, "n_head": 2, "n_inner": {},
                        "n_layer": 2, "n_positions")",
                                inner)
                  : std::format(R"("llama", "hidden_size": 48, "num_attention_heads": 2,
                        "intermediate_size": {}, "num_hidden_layers": 2, "max_position_embeddings")",
                                inner);
    model = std::format(
        R"({{"type": "transformer", {} "config": {{"vocab_size": {}, "tie_word_embeddings": {},
        "model_type": {}: {}}}}})",
        draw.chance(25) ? R"("lora": {"rank": 2, "targets": "all-linear"},)" : "",
        draw.chance(75) ? 150 : 2100, draw.chance(50), config, draw.between(66, 110));
  }
};

/// Two updates, of which the second has a short micro-batch. A probe cuts the first in two sweeps.
std::vector<std::byte> trained_state(Rig& rig, const Program& program, const Sample& sample,
                                     Index probe) {
  const auto dataset = data::synthetic_dataset(2 * sample.batch, RandomKey(1), program.format);
  const Totals first = rig.run(*dataset, 0, {sample.batch, true, probe}, 0.1);
  const Totals second = rig.update(*dataset, sample.batch, sample.batch - 1);
  std::vector<std::byte> state = rig.state();
  for (const double figure : {first.loss, second.loss, first.probe_gradient_norm.value_or(0)}) {
    EXPECT_TRUE(std::isfinite(figure));
    const auto bytes = std::as_bytes(std::span(&figure, 1));
    state.insert(state.end(), bytes.begin(), bytes.end());
  }
  return state;
}

PlanRequest request_with(const Program& program, Index batch, Index micro_batch, bool probes) {
  PlanRequest request = request_for(program, batch, micro_batch, "none");
  request.workload = [&program, batch, probes](Index size) {
    return Workload{lower(program.graph, size, probes || size < batch)};
  };
  return request;
}

void note_actions(const Offloading& offloading, std::map<std::string, bool>& seen) {
  const auto any_tiled = [&](bool activations, bool weights) {
    return std::ranges::any_of(offloading.tiled_steps, [&](const TiledStep& tiled) {
      return (tiled.units.activations > 0) == activations && (tiled.units.weights > 0) == weights;
    });
  };
  seen["tiles of weights"] |= any_tiled(false, true);
  seen["tiles of activations"] |= any_tiled(true, false);
  seen["tiles of both"] |= any_tiled(true, true);
  seen["layer-major order"] |= offloading.is_layer_major();
  seen["that order with tiles"] |= offloading.is_layer_major() && !offloading.tiled_steps.empty();
}

class Streaming : public testing::TestWithParam<unsigned> {};

TEST_P(Streaming, GivesOneResultHoweverTheWorkIsCut) {
  std::map<std::string, bool> seen;
  for (unsigned seed = 20 * GetParam(); seed < 20 * GetParam() + 20; ++seed) {
    Draw draw(seed);
    const Sample sample(draw);
    SCOPED_TRACE(std::format("seed {}: {}", seed, sample.model));
    const config::Run run = synthetic_run(
        sample.model, std::format(R"(, "optimizer": {{"type": "{}"{}}})",
                                  draw.one_of({"adamw", "sgd", "adamw8bit", "adafactor"}),
                                  draw.chance(40) ? R"(, "clip_norm": 0.1)" : ""));
    const std::vector bf16 = bf16_arithmetics();
    const Arithmetic arithmetic =
        seed % 2 == 0 ? Arithmetic::Float32 : bf16[seed / 2 % bf16.size()];
    const Index probe = draw.chance(25) ? sample.micro_batch_unit : 0;
    const Program plain = program_of(run, 1, arithmetic);
    Rig reference(plain, request_with(plain, sample.batch, sample.batch, probe > 0));
    const auto expected = trained_state(reference, plain, sample, probe);

    for (const Index sixteenths : {Index{0}, draw.between(1, 4), draw.between(5, 12)}) {
      const Program program = program_of(run, static_cast<int>(draw.between(1, 3)), arithmetic);
      const Index micro_batch =
          sample.micro_batch_unit *
          (draw.chance(20) ? sample.batch / sample.micro_batch_unit : draw.between(1, 2));
      PlanRequest request = request_with(program, sample.batch, micro_batch, probe > 0);
      request.strategy = draw.chance(50) ? "none" : "all";
      request.budget = 0;
      const Bytes in_memory = find_plan(Catalog(), request).choice.bytes;
      request.tier = {.link = {std::pow(10, draw.between(8, 10)), 1e-7},
                      .alignment = tensor_alignment,
                      .carries = probe > 0,
                      .may_be_layer_major = true,
                      .least_tile_bytes = draw.between(1, 1024)};
      const Bytes least = find_plan(Catalog(), request).choice.bytes;
      request.budget = least + (in_memory - least) * sixteenths / 16;

      Rig rig(program, request, draw.chance(70));
      ASSERT_LE(rig.choice().plan.arena_bytes, request.budget);
      ASSERT_TRUE(trained_state(rig, program, sample, probe) == expected) << sixteenths;
      EXPECT_EQ(rig.executor().counters(), rig.statistics().counters);
      note_actions(rig.choice().plan.offloading, seen);
    }
  }
  for (const auto& [action, is_seen] : seen) EXPECT_TRUE(is_seen) << "no plan had " << action;
}

INSTANTIATE_TEST_SUITE_P(Seeds, Streaming, testing::Range(0U, 3U));

}  // namespace
}  // namespace snug
