#include "rig.hpp"

namespace snug {
namespace {

/// Its weights take 1.3 MiB, of which the tied table of three tiles is 0.6.
constexpr const char* model = R"({"type": "transformer", "config": {"model_type": "gpt2",
    "vocab_size": 5000, "n_embd": 32, "n_head": 2, "n_layer": 12, "n_positions": 16}})";
constexpr Index batch = 6;

PlanRequest with_tier(const Program& program, Index micro_batch, Bytes budget) {
  PlanRequest request = request_for(program, batch, micro_batch, "none");
  request.tier = {{}, tensor_alignment};
  request.budget = budget;
  return request;
}

TEST(Offload, MovesExactlyTheBytesThatThePlanStates) {
  for (const char* optimizer : {"", R"(, "optimizer": {"clip_norm": 1})"})
    for (const Index micro_batch : {6, 3, 2}) {
      const Program program = program_of(synthetic_run(model, optimizer));
      const auto dataset = data::synthetic_dataset(batch, RandomKey(0), program.format);
      Rig rig(program, with_tier(program, micro_batch, 2 * mib));
      rig.tier().read = rig.tier().written = 0;
      rig.update(*dataset, 0, batch);
      EXPECT_GT(rig.tier().written, mib);
      EXPECT_EQ(rig.tier().written, rig.choice().offload->traffic.written);
      EXPECT_EQ(rig.tier().read, rig.choice().offload->traffic.read);
    }
}

TEST(Offload, ATensorInTheTierComesInWholePiecesAndARest) {
  const Program program = program_of(synthetic_run(R"({"type": "sequential", "input": [301],
      "layers": [{"type": "repeat", "times": 4, "layers": [{"type": "linear", "out": 500}]}]})"));
  Rig plain(program, request_for(program, batch, batch, "none"));
  Rig rig(program, with_tier(program, batch, 0));
  EXPECT_TRUE(rig.state() == plain.state());

  const TensorId weight = program.graph.persistent_tensors()[0];
  ASSERT_TRUE(rig.choice().plan.offloading.slot_of(weight));
  const auto negate = [&](Rig& each) {
    std::vector<std::pair<Index, Index>> pieces;
    each.executor().modify(weight, [&](Index first, const TensorView& values) {
      pieces.emplace_back(first, values.shape[0]);
      for (float& value : std::span(values.floats(), values.elements())) value = -value;
    });
    return pieces;
  };
  using Pieces = std::vector<std::pair<Index, Index>>;
  EXPECT_EQ(negate(plain), (Pieces{{0, 150'500}}));
  EXPECT_EQ(negate(rig), (Pieces{{0, 65'536}, {65'536, 65'536}, {131'072, 19'428}}));
  EXPECT_TRUE(rig.state() == plain.state());
}

TEST(Offload, MovesThoseBytesWithTilesAndInLayerMajorOrderToo) {
  const Program program = program_of(synthetic_run(model));
  const auto dataset = data::synthetic_dataset(batch, RandomKey(0), program.format);
  for (const Bytes budget : {Bytes{0}, mib}) {
    PlanRequest request = with_tier(program, 2, budget);
    request.tier->link.seconds_per_transfer = 0;
    request.tier->may_be_layer_major = true;
    request.tier->least_tile_bytes = kib;
    Rig rig(program, request);
    const Offloading& offloading = rig.choice().plan.offloading;
    EXPECT_TRUE(budget == 0 ? !offloading.tiled_steps.empty() : offloading.is_layer_major());
    rig.tier().read = rig.tier().written = 0;
    rig.update(*dataset, 0, batch);
    EXPECT_EQ(rig.tier().written, rig.choice().offload->traffic.written);
    EXPECT_EQ(rig.tier().read, rig.choice().offload->traffic.read);
  }
}

TEST(Offload, InLayerMajorOrderMoreMicroBatchesMoveNoMoreWeights) {
  const Program program = program_of(synthetic_run(model));
  const auto weights_loaded = [&](Index samples, bool may_be_layer_major) {
    PlanRequest request = request_for(program, samples, 1, "all");
    request.tier = {
        .link = {1e9, 0}, .alignment = tensor_alignment, .may_be_layer_major = may_be_layer_major};
    request.budget = 3 * mib / 2;
    const Choice choice = find_plan(Catalog(), request).choice;
    Bytes bytes = 0;
    for (const Transfer& transfer : choice.plan.offloading.transfers)
      for (Index index = 0; index < samples; ++index)
        if (const Problem::Tensor& tensor = choice.workload.problem.tensors[transfer.tensor];
            tensor.kind == TensorKind::Parameter && transfer.kind == Transfer::Kind::Load &&
            transfer.runs_in(Occasion{}.within(index, samples)))
          bytes += tensor.bytes;
    return bytes;
  };
  EXPECT_LT(weights_loaded(16, true), weights_loaded(4, true) * 5 / 4);
  EXPECT_LT(weights_loaded(16, true), weights_loaded(16, false) / 4);
}

TEST(Offload, ALongBatchIsCutIntoSweepsThatFitTheTier) {
  constexpr Index samples = 101;
  const Program program = program_of(synthetic_run(model));
  const auto dataset = data::synthetic_dataset(samples, RandomKey(0), program.format);
  PlanRequest request = request_for(program, samples, 1, "all");
  Rig plain(program, request);
  request.tier = {.link = {1e9, 0},
                  .alignment = tensor_alignment,
                  .may_be_layer_major = true,
                  .free_bytes = 5 * mib};
  request.budget = 3 * mib / 2;
  Rig rig(program, request);
  const Offloading& offloading = rig.choice().plan.offloading;
  EXPECT_GT(offloading.sweep, 1);
  EXPECT_LT(offloading.sweep, samples / 2);
  EXPECT_LE(offloading.bytes, 5 * mib);

  rig.tier().read = 0;
  for (Rig* each : {&plain, &rig}) each->update(*dataset, 0, samples);
  EXPECT_EQ(rig.tier().read, rig.choice().offload->traffic.read);
  EXPECT_TRUE(rig.state() == plain.state());
}

TEST(Offload, AFastTierIsTakenWhereRecomputingWouldFit) {
  const Program program = program_of(synthetic_run(model));
  PlanRequest request = request_for(program, 64, 64, "all");
  const Bytes recomputing = find_plan(Catalog(), request).choice.bytes;
  request.strategy.reset();
  request.budget = recomputing;
  const auto plan_for = [&](double bytes_per_second, std::optional<Bytes> free = {}) {
    request.tier = {
        .link = {bytes_per_second, 0}, .alignment = tensor_alignment, .free_bytes = free};
    return find_plan(Catalog(), request).choice;
  };
  EXPECT_TRUE(plan_for(1e14).offload);
  EXPECT_FALSE(plan_for(1e14).recomputes());
  EXPECT_FALSE(plan_for(1e7).offload);
  EXPECT_FALSE(plan_for(1e14, kib).offload) << "it has no room";
}

TEST(Offload, UsesTheTierOnlyAsFarAsTheBudgetForces) {
  const Program program = program_of(synthetic_run(model));
  const auto plan_for = [&](Bytes budget) {
    return find_plan(Catalog(), with_tier(program, batch, budget)).choice;
  };
  const Choice plain = plan_for(gib);
  ASSERT_FALSE(plain.offload);
  EXPECT_FALSE(plan_for(plain.bytes).offload);

  Bytes more = plan_for(0).offload->traffic.written;
  for (const Bytes eighths : {3, 5, 7}) {
    const Bytes written = plan_for(plain.bytes / 8 * eighths).offload->traffic.written;
    EXPECT_LT(written, std::exchange(more, written));
  }
  EXPECT_LT(more, plain.bytes / 3);
}

TEST(Offload, NeverWritesAFrozenWeight) {
  std::string lora = model;
  lora.insert(1, R"("lora": {}, )");
  const Program program = program_of(synthetic_run(lora));
  const Choice choice = find_plan(Catalog(), with_tier(program, batch, 0)).choice;
  Index frozen_loads = 0;
  for (const Transfer& transfer : choice.plan.offloading.transfers) {
    const Graph::Tensor& tensor = program.graph.tensors()[transfer.tensor];
    if (tensor.kind != TensorKind::Parameter || nn::is_adapter(tensor.name)) continue;
    EXPECT_EQ(transfer.kind, Transfer::Kind::Load) << tensor.name;
    ++frozen_loads;
  }
  EXPECT_GT(frozen_loads, 0);
}

TEST(Offload, ASlowTierIsSparedByRecomputing) {
  const Program program = program_of(synthetic_run(model));
  const auto plan_for = [&](double bytes_per_second) {
    PlanRequest request = with_tier(program, batch, 3 * mib);
    request.strategy.reset();
    request.tier->link = {bytes_per_second, 0};
    return find_plan(Catalog(), request).choice;
  };
  const Choice slow = plan_for(1e8);
  const Choice fast = plan_for(1e14);
  EXPECT_TRUE(slow.recomputes());
  EXPECT_FALSE(fast.recomputes());
  EXPECT_LT(slow.offload->traffic.written, fast.offload->traffic.written);
}

TEST(Offload, OpsHideMostOfTheTransfers) {
  constexpr double bytes_per_second = 2e10;
  const Program program = program_of(synthetic_run(model));
  PlanRequest request = with_tier(program, batch, 4 * mib);
  request.tier->link = {bytes_per_second, 0};
  const Traffic traffic = find_plan(Catalog(), request).choice.offload->traffic;
  EXPECT_LT(traffic.seconds,
            static_cast<double>(traffic.read + traffic.written) / bytes_per_second / 3);
}

TEST(Offload, AProbeReadsOffloadedGradients) {
  const Program program = program_of(synthetic_run(model));
  const auto dataset = data::synthetic_dataset(batch, RandomKey(0), program.format);
  const auto norms = [&](Bytes budget) {
    PlanRequest request = with_tier(program, 2, budget);
    request.tier->carries = true;
    const Totals totals = Rig(program, request).run(*dataset, 0, {batch, true, 2}, 0.1);
    return std::pair(totals.probe_gradient_norm.value(), totals.gradient_norm.value());
  };
  EXPECT_EQ(norms(0), norms(gib));
}

}  // namespace
}  // namespace snug
