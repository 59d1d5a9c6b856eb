module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <format>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.embed;

import snug.config;
import snug.graph;
import snug.os;
import snug.mpi;
import snug.plugins;
import snug.report;
import snug.trainer;
import :blueprint;
import :gather;
import :own_loss;

namespace snug {
namespace {

config::Run run_of(const Model* model, const TrainerOptions& options) {
  const bool in_file = !options.file.empty();
  if (in_file && !options.json.empty()) throw InputError("give a trainer json or a file, not both");
  std::vector<std::string> overrides;
  if (options.budget) overrides.push_back(std::format("memory.budget={}", *options.budget));
  if (options.batch) overrides.push_back(std::format("train.batch={}", *options.batch));
  if (options.strategy) overrides.push_back("checkpointing.strategy=" + *options.strategy);

  const std::string text = in_file ? config::read_run_file(options.file) : options.json;
  try {
    config::Run run =
        config::parse_embedded_run(!in_file && text.empty() ? "{}" : text,
                                   options.file.parent_path(), overrides, model == nullptr);
    if (model) run.model.freeze = ModelReader::frozen(*model);
    run.train = {.steps = run.train.steps.value_or(INT64_MAX), .batch = run.train.batch};
    return run;
  } catch (const InputError& error) {
    throw InputError((in_file ? options.file.string() + ": " : "") + error.what());
  }
}

std::span<std::byte> aligned(std::span<std::byte> buffer) {
  void* start = buffer.data();
  std::size_t size = buffer.size();
  if (start != nullptr && std::align(tensor_alignment, 1, start, size) == nullptr)
    throw InputError(std::format("the arena has only {} bytes", size));
  return buffer.last(size);
}

PlanReport estimate_of(const Blueprint& blueprint) {
  return blueprint.fit(blueprint.first_budget()).report;
}

void refuse_ranks(const TrainerOptions& options) {
  if (options.communicator) throw InputError("with a communicator, only a trainer can plan");
}

PlanReport estimate_of(const Model* model, const TrainerOptions& options) {
  refuse_ranks(options);
  Ranks alone;
  return estimate_of(Blueprint(model, options, alone));
}

Index largest_micro_batch_of(const Model* model, const TrainerOptions& options) {
  refuse_ranks(options);
  Ranks alone;
  Blueprint blueprint(model, options, alone);
  FitRequest& request = blueprint.request;
  if (!op_that_mixes_samples(blueprint.training[0].graph)) request.micro_batch.reset();
  const Index fastest = estimate_of(blueprint).micro_batch;
  const auto fits = [&](Index samples) {
    request.micro_batch = samples;
    try {
      estimate_of(blueprint);
      return true;
    } catch (const BudgetError&) {
      return false;
    }
  };
  // The whole batch alone holds no gradients between micro-batches, so it may fit where less fails.
  if (fastest == request.batch || fits(request.batch)) return request.batch;

  Index fitting = fastest;
  for (Index too_large = request.batch; too_large - fitting > 1;) {
    const Index middle = fitting + (too_large - fitting) / 2;
    (fits(middle) ? fitting : too_large) = middle;
  }
  return fitting;
}

}  // namespace

Blueprint::Blueprint(const Model* model, const TrainerOptions& given, Ranks& all)
    : ranks(all),
      options(given),
      host_arena(aligned(given.arena)),
      run(run_of(model, given)),
      catalog(run.plugins),
      batches(schedule_of(run, catalog)) {
  if (options.log) listener.notice = options.log;
  const std::optional<config::Layer> last = model ? ModelReader::last_layer(*model) : std::nullopt;
  if (!options.own_loss) require_logits(run.loss, last ? &*last : final_activation(run.model));
  if (options.own_loss && batches.probe_samples() > 0)
    throw InputError("schedule \"" + run.accumulation.schedule +
                     "\" measures the gradients of Snug's loss, so it cannot go with own_loss");
  const Network network = model ? ModelReader::network(*model, first_budget() / 2)
                                : network_of(run.model, input_shapes(run, run.data.source)[0]);
  const Cpu cpu = cpu_among(run, ranks, listener);
  if (!ranks.alone()) {
    if (options.own_loss || options.own_optimizer)
      throw InputError("a trainer with a communicator needs Snug's own loss and optimizer");
    if (options.keep_gradients && run.memory.shard.value_or(false))
      throw InputError(
          "memory.shard leaves a rank only its part of the gradients, so it cannot go with "
          "keep_gradients");
    if (options.keep_gradients) run.memory.shard = false;
    require_alike(ranks, common_settings(run));
  }
  plan_sharding(run, ranks, [&](bool shards) {
    build(network, cpu, shards);
    if (!ranks.alone() && !run.memory.shard && !shards) fit(first_budget());  // or it throws
    return Bytes{0};
  });
}

void Blueprint::build(const Network& network, const Cpu& cpu, bool shards) {
  training = prediction = evaluation = {};
  const Graph& graph = training.emplace_back(training_program(network, cpu, shards)).graph;
  prediction.push_back(prediction_program(network, graph.sibling()));
  if (!options.own_loss) evaluation.push_back(evaluation_program(run, network, graph.sibling()));

  request = training_request(run, training, batches, INT64_MAX, listener);
  request.forward_programs = {prediction};
  if (!options.own_loss) request.forward_programs.emplace_back(evaluation);
  request.keeps_gradients |= options.keep_gradients || options.own_loss || options.own_optimizer;
  request.other_bytes += saving_bytes(graph, {}) +
                         (options.own_loss ? OwnLoss::bytes_for(training[0], request.batch) : 0);
}

Program Blueprint::training_program(const Network& network, const Cpu& cpu, bool shards) {
  const auto deliver = [this](const Call& call) {
    const TensorView& outputs = call.inputs[0];
    if (exchange.outputs)
      std::copy_n(outputs.floats(), outputs.elements(),
                  exchange.outputs + call.context.first_sample * outputs.row(0).elements());
  };
  const auto receive = [this](const Call& call) {
    if (exchange.output_gradient)
      gather(*exchange.output_gradient, call.context.first_sample, call.outputs[0]);
  };
  Program program = options.own_loss ? handover_program(run, network, cpu, deliver, receive)
                                     : gradient_program(run, network, cpu);
  if (options.own_optimizer) return program;
  return with_update(std::move(program), run.optimizer, ranks, shards);
}

Bytes Blueprint::first_budget() const {
  const Bytes left = options.follow ? options.follow() / ranks.on_host()
                                    : available_bytes() / ranks.on_host() + std::ssize(host_arena);
  const Bytes room = fair_share(left);
  const Bytes budget = run.memory.budget.value_or(room);
  return options.follow ? std::min(budget, room) : budget;
}

Fit Blueprint::fit(Bytes budget) const {
  Share share{budget};
  if (!host_arena.empty()) share.arena = std::ssize(host_arena);
  return fit_share(run, catalog, request, share, listener);
}

Bytes memory_left() { return available_bytes(); }

PlanReport estimate(const Model& model, const TrainerOptions& options) {
  return estimate_of(&model, options);
}

PlanReport estimate(const TrainerOptions& options) { return estimate_of(nullptr, options); }

Index largest_micro_batch(const Model& model, const TrainerOptions& options) {
  return largest_micro_batch_of(&model, options);
}

Index largest_micro_batch(const TrainerOptions& options) {
  return largest_micro_batch_of(nullptr, options);
}

}  // namespace snug
