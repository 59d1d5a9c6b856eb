// A training program on its own arena, planned without regard to the process's memory.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "workspace.hpp"
// These import modules, so they come after every standard header.
#include "arithmetics.hpp"
#include "memory_tier.hpp"

import snug.autodiff;
import snug.config;
import snug.executor;
import snug.loader;
import snug.models;
import snug.planner;
import snug.datasets;
import snug.jobs;
import snug.optimizer;
import snug.programs;
import snug.snapshots;

namespace snug {

inline config::Run run_of(const std::string& json, const std::vector<std::string>& overrides = {}) {
  return config::load_run(Workspace().write("run.json", json), overrides);
}

/// A run of `model` on synthetic data; `more` is further top-level keys, each after a comma.
inline config::Run synthetic_run(const std::string& model, const std::string& more = "") {
  return run_of(
      R"({"data": {"format": "synthetic", "samples": 64}, "train": {"steps": 1}, "model": )" +
      model + more + "}");
}

inline Program program_of(const config::Run& run, int threads = 2,
                          Arithmetic arithmetic = Arithmetic::Float32, bool keeps_logits = false) {
  const Network network = network_of(run.model, input_shape(run, run.data.source));
  const Cpu cpu{threads, kernels::supported_isas().back(), arithmetic};
  return with_update(gradient_program(run, network, cpu, keeps_logits), run.optimizer, Catalog());
}

inline PlanRequest request_for(const Program& program, Index batch, Index micro_batch,
                               const std::string& strategy) {
  return {
      .workload = [&program, batch](
                      Index size) { return Workload{lower(program.graph, size, size < batch)}; },
      .batch = batch,
      .micro_batch = micro_batch,
      .budget = gib,
      .strategy = strategy,
      .effort = 0.01};
}

class Rig {
 public:
  Rig(const Program& program, const PlanRequest& request, bool late_transfers = true)
      : program_(program),
        choice_(find_plan(Catalog(), request).choice),
        lifetimes_(choice_.offload
                       ? choice_.offload->lifetimes
                       : lifetimes_of(choice_.workload.problem, choice_.schedule, request.sharing)),
        tier_(choice_.plan.offloading.bytes, late_transfers),
        may_split_(choice_.micro_batch < request.batch) {
    for (const TensorId id : program.graph.persistent_tensors())
      executor_.write(id, [&](Index first, const TensorView& values) {
        nn::initialize(program.graph.tensors()[id], 0, first, values);
      });
  }

  MemoryTier& tier() { return tier_; }
  const Choice& choice() const { return choice_; }
  Executor& executor() { return executor_; }
  Statistics statistics() const {
    return statistics_of(choice_.workload.problem, choice_.schedule, lifetimes_);
  }

  Totals update(const data::Dataset& dataset, Index first, Index count, double learning_rate = 0.1,
                bool mean = true) {
    return run(dataset, first, {count, mean}, learning_rate);
  }

  Totals run(const data::Dataset& dataset, Index first, const Batch& batch, double learning_rate) {
    data::Loader loader(dataset, program_.format, {.start = {.sample = first}});
    return engine_.run(feed_from(loader), batch,
                       {.update = ++updates_, .learning_rate = learning_rate});
  }

  TensorView operator[](const std::string& name) const {
    for (const TensorId id : program_.graph.persistent_tensors())
      if (program_.graph.tensors()[id].name == name) return executor_.view(id);
    throw Error("no tensor is named " + name);
  }
  float& scalar(const std::string& name) const { return *(*this)[name].floats(); }

  /// Weights, running statistics and optimizer state, as they lie in memory.
  std::vector<std::byte> state() const {
    std::vector<std::byte> bytes;
    for (const TensorId id : program_.graph.persistent_tensors())
      executor_.read(id, [&](Index, const TensorView& values) {
        bytes.insert(bytes.end(), values.data, values.data + values.bytes());
      });
    return bytes;
  }

  /// From now on, fills with NaN each buffer that dies, before the next step can read it. With
  /// offload, the tier does that instead.
  void poison_dead_space() {
    if (choice_.offload) return;
    const Lifetimes& lifetimes = lifetimes_;
    std::vector<std::vector<std::span<std::byte>>> dying(choice_.schedule.size());
    const auto note = [&](std::optional<std::size_t> index, std::optional<Bytes> address) {
      if (!index) return;
      const Buffer& buffer = lifetimes.buffers[*index];
      if (buffer.upper < std::ssize(dying))  // results last to the end
        dying[buffer.upper - 1].push_back(arena_.bytes().subspan(*address, buffer.size));
    };
    for (const TensorId id : lifetimes.inputs.ids())
      note(lifetimes.inputs[id], choice_.plan.homes[id]);
    for (std::size_t step = 0; step < dying.size(); ++step) {
      note(lifetimes.steps[step].scratch, choice_.plan.steps[step].scratch);
      for (std::size_t i = 0; i < lifetimes.steps[step].outputs.size(); ++i)
        note(lifetimes.steps[step].outputs[i], choice_.plan.steps[step].outputs[i]);
    }
    std::ranges::fill(arena_.bytes().subspan(persistent_bytes(choice_.workload.problem)),
                      std::byte{0xFF});
    executor_.observe([dying = std::move(dying)](std::size_t step) {
      for (const std::span<std::byte> space : dying[step])
        std::ranges::fill(space, std::byte{0xFF});
    });
  }

 private:
  const Program& program_;
  Choice choice_;
  Lifetimes lifetimes_;
  MemoryTier tier_;
  bool may_split_;
  Arena arena_{choice_.plan.arena_bytes + program_.graph.thread_scratch_bytes(choice_.micro_batch)};
  Engine engine_{program_,
                 {choice_.micro_batch, VerifiedPlan::verify(choice_.workload.problem, choice_.plan),
                  may_split_},
                 {arena_.bytes(), &tier_}};
  Executor& executor_ = engine_.executor();
  Index updates_ = 0;
};

}  // namespace snug
