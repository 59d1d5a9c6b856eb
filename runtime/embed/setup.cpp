// From a host's options to a trainer that is ready to be planned.
module;
#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <variant>
#include <vector>

module snug.embed;

import snug.config;
import snug.models;
import snug.optimizer;
import snug.os;
import snug.programs;
import snug.ranks;
import snug.snapshots;
import snug.trainer;
import :gather;
import :model_reader;
import :own_loss;
import :state;

namespace snug {
namespace {

config::Run run_of(const Model* model, const TrainerOptions& options, const Notice& notice) {
  const bool in_file = !options.file.empty();
  if (in_file && !options.json.empty()) throw InputError("give a trainer json or a file, not both");
  std::vector<std::string> overrides;
  if (options.budget) overrides.push_back(std::format("memory.budget={}", *options.budget));
  if (options.batch) overrides.push_back(std::format("train.batch={}", *options.batch));
  if (options.strategy) overrides.push_back("checkpointing.strategy=" + *options.strategy);

  const std::string text = in_file ? config::read_run_file(options.file) : options.json;
  try {
    auto [run, unused] =
        config::parse_host_run(!in_file && text.empty() ? "{}" : text, options.file, overrides,
                               {.model = model == nullptr,
                                .data = options.read_data,
                                .loss = !options.own_loss,
                                .optimizer = !options.own_optimizer});
    for (const std::string& key : unused) notice("warning: " + key);
    if (model) run.model.freeze = ModelReader::frozen(*model);
    return run;
  } catch (const InputError& error) {
    throw InputError((in_file ? options.file.string() + ": " : "") + error.what());
  }
}

std::span<std::byte> aligned(std::span<std::byte> buffer, Bytes alignment) {
  void* start = buffer.data();
  std::size_t size = buffer.size();
  if (start != nullptr && std::align(alignment, 1, start, size) == nullptr)
    throw InputError(std::format("the arena has only {} bytes", size));
  return buffer.last(size);
}

std::unique_ptr<HostTrainer> unplanned(const Model* model, const TrainerOptions& options) {
  if (options.communicator) throw InputError("with a communicator, only a trainer can plan");
  return std::make_unique<HostTrainer>(model, options, std::make_shared<Ranks>());
}

PlanReport estimate_of(const Model* model, const TrainerOptions& options) {
  const std::unique_ptr<HostTrainer> host = unplanned(model, options);
  host->core->plan();
  return host->core->with_smaller_runs(host->core->report());
}

Index largest_micro_batch_of(const Model* model, const TrainerOptions& options) {
  const std::unique_ptr<HostTrainer> host = unplanned(model, options);
  const TrainerCore& core = *host->core;
  if (!op_that_mixes_samples(core.graph())) host->run.accumulation.micro_batch.reset();
  const PlanReport fastest = core.fit({}).report;
  const auto fits = [&](Index samples) {
    try {
      core.fit(samples);
      return true;
    } catch (const BudgetError&) {
      return false;
    }
  };
  // The whole batch alone holds no gradients between micro-batches, so it may fit where less fails.
  if (fastest.micro_batch == fastest.batch || fits(fastest.batch)) return fastest.batch;

  Index fitting = fastest.micro_batch;
  for (Index too_large = fastest.batch; too_large - fitting > 1;) {
    const Index middle = fitting + (too_large - fitting) / 2;
    (fits(middle) ? fitting : too_large) = middle;
  }
  return fitting;
}

}  // namespace

HostTrainer::HostTrainer(const Model* model, TrainerOptions given, std::shared_ptr<Ranks> all)
    : ranks(std::move(all)),
      options(std::move(given)),
      notice([this](const std::string& message) {
        constexpr std::size_t most_kept = 100;
        if (warnings.size() < most_kept) warnings.push_back(message);
        if (options.log) options.log(message);
      }),
      run(run_of(model, options, notice)) {
  refuse_conflicts();
  adopt_optimizer_defaults(run);
  if (options.keep_gradients) run.memory.shard = false;
  const std::optional<nn::Layer> last = model ? ModelReader::last_layer(*model) : std::nullopt;
  if (!options.own_loss) require_logits(run.loss, last ? &*last : final_activation(run.model));
  const std::span arena =
      aligned(options.arena, run.memory.offload_dir ? disk_alignment : tensor_alignment);
  const Bytes budget = first_budget(std::ssize(arena));

  if (!model) settle_schema(run, std::nullopt, notice);
  Sources sources(run, notice);
  sources.limit_decoding(budget / 2);  // the arena does not exist yet
  const Shape input =
      options.read_data ? sources.training_shape() : input_shape(run, run.data.source);
  if (run.model.has_task(config::ModelTask::Language)) {
    trained_layout = sources.prompt_layout();
    if (run.model.weights) loaded_layout = learned_layout(*run.model.weights);
  }
  core.emplace(run, *ranks, setup_for(model, input, budget));
  if (options.own_loss && core->batches().probe_samples() > 0)
    throw InputError("schedule \"" + run.accumulation.schedule +
                     "\" measures the gradients of Snug's loss, so it cannot go with own_loss");
  Provenance origin = core->starting_weights().take_provenance();
  if (options.read_data && core->program(Task::Train).inputs.size() > 1)
    throw InputError("a run file's data gives one input, but the model takes several");
  if (options.read_data)
    origin =
        data.emplace(*core, std::move(sources), std::move(origin), Scrutiny::Starting).attach();
  units = units_for(origin);
  if (!data) core->set_origin(origin, /*restores_units=*/!units.targets.empty());
  add_forward_tasks();
  core->terms.share = {budget, arena};
  core->terms.fills_budget = !options.follow;  // or each small fall in free memory would replan
  core->terms.other_bytes = outside_bytes();
}

void HostTrainer::add_forward_tasks() {
  const Shape input = core->input(Task::Train);
  if (core->program(Task::Train).is_contrastive()) {
    core->add(Task::Predict, input.without_front());
    return;
  }
  // The run's validation rows may be shorter than those that a host will want to score.
  const bool is_short = run.data.validation && run.data.validation->has_rows() &&
                        core->input(Task::Evaluate)[0] < input[0];
  if (!options.own_loss && (!core->has(Task::Evaluate) || is_short))
    core->add(Task::Evaluate, input);
  // A view must outlast a prediction. Where there is none yet, a language model's large outputs get
  // their room only when they are asked for.
  const bool has_views = !core->is_narrow() && !run.model.quantize && !run.memory.offload_dir;
  if (has_views || !run.model.has_task(config::ModelTask::Language))
    core->add(Task::Predict, input);
}

void HostTrainer::refuse_conflicts() const {
  if (run.memory.offload_dir && keeps_gradients())
    throw InputError(
        "memory.offload cannot go with keep_gradients, own_loss or own_optimizer, which work on "
        "views of the arena");
  if (options.read_data && options.own_loss)
    throw InputError("read_data needs Snug's own loss, so it cannot go with own_loss");
  if (run.model.has_task(config::ModelTask::Embed) && !options.read_data && !options.own_loss)
    throw InputError("an embedding model needs read_data, for its rows of texts, or own_loss");
  if (ranks->alone()) return;
  if (options.own_loss || options.own_optimizer)
    throw InputError("a trainer with a communicator needs Snug's own loss and optimizer");
  if (options.keep_gradients && run.memory.shard.value_or(false))
    throw InputError(
        "memory.shard leaves a rank only its part of the gradients, so it cannot go with "
        "keep_gradients");
}

TrainerSetup HostTrainer::setup_for(const Model* model, const Shape& input, Bytes budget) {
  TrainerSetup setup{.input = input,
                     .weights = run.model.weights,
                     .notice = notice,
                     .has_optimizer = !options.own_optimizer,
                     .keeps_gradients = keeps_gradients(),
                     .keeps_narrow = !keeps_gradients()};
  if (model) setup.network = ModelReader::network(*model, budget / 2);
  if (options.own_loss) {
    setup.deliver_outputs = std::bind_front(&Exchange::deliver, &exchange);
    setup.receive_gradient = std::bind_front(&Exchange::receive, &exchange);
  }
  return setup;
}

/// The one that the options name, or else most of what is free.
Bytes HostTrainer::first_budget(Bytes arena) const {
  const Bytes room = fair_share(options.follow ? options.follow() / ranks->on_host()
                                               : available_bytes() / ranks->on_host() + arena);
  const Bytes budget = run.memory.budget.value_or(room);
  return options.follow ? std::min(budget, room) : budget;
}

/// Bounds on what a host's calls allocate. tests/embed holds them against the kernel's count.
Bytes HostTrainer::outside_bytes() const {
  constexpr Bytes readers = 2 * mib;
  constexpr Bytes per_byte_of_tokenizer = 3;
  const Program& program = core->program(Task::Train);
  Bytes bytes = saving_bytes(program.graph, core->origin()) + (data ? readers : 0);
  if (run.data.source.format == config::Source::Format::Images) bytes += later_decoding_bytes;
  if (options.own_loss) bytes += OwnLoss::bytes_for(program, core->batches().largest_batch());
  if (const auto* model = std::get_if<config::Transformer>(&run.model.family)) {
    std::error_code absent;
    const auto size = std::filesystem::file_size(model->tokenizer.value_or(""), absent);
    bytes += absent ? 0 : per_byte_of_tokenizer * static_cast<Bytes>(size) + mib;
    if (model->task == config::ModelTask::Language && run.data.chat != false &&
        has_chat_template(*model))
      bytes += data::conversation_memory;
  }
  return bytes;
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
