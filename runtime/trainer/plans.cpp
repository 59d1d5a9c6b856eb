// From the programs to a plan in an arena, and from one plan to another.
module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <format>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.trainer;

import snug.distributed;
import snug.os;

namespace snug {
namespace {

/// Of a prompt at a time. More gain no speed, and each has a row of logits.
constexpr Index most_tokens_at_once = 128;

/// Whether a plan that keeps the logits could be faster than this one, which recomputes them. That
/// is one of the head's four products.
bool may_gain_from_logits(const PlanReport& plan, Bytes logit_bytes) {
  if (logit_bytes == 0 || plan.disk.is_used()) return false;
  const auto held = [&](TensorKind kind) {
    return plan.statistics.at_peak[static_cast<std::size_t>(kind)];
  };
  const Bytes room = plan.budget - plan.runtime() - held(TensorKind::Parameter) -
                     held(TensorKind::State) - held(TensorKind::Gradient);
  double flops = 0;
  for (const PlanReport::Layer& layer : plan.layers) flops += layer.flops;
  return 2 * logit_bytes < room && plan.extra_compute < plan.layers.back().flops / 4 / flops;
}

}  // namespace

void TrainerCore::add(Task task, const Shape& input) {
  model_.inputs[index(task)] = input;
  build(task);
}

FitRequest TrainerCore::request_for(std::optional<Index> micro_batch) const {
  const Notice notice = [this](const std::string& message) {
    if (said_.insert(message).second) setup_.notice(message);
  };
  const auto batch_for = [&](Task task) {
    return task == Task::Generate ? std::min(input(task)[0], most_tokens_at_once)
                                  : run_.accumulation.micro_batch.value_or(run_.train.batch);
  };
  const Program& main = program(setup_.task);
  const Index most = samples.value_or(INT64_MAX);
  FitRequest request = batches_ ? training_request(run_, main, *batches_, most, notice)
                                : FitRequest{.main = &main,
                                             .batch = std::min(batch_for(setup_.task), most),
                                             .checkpointing = {"none"}};
  request.terms = terms;
  for (const Task task : further_tasks())
    request.forward.push_back({&program(task), task == Task::Generate ? batch_for(task) : 0});
  if (main.is_contrastive()) count_texts(request);
  if (micro_batch) request.micro_batch = std::min(*micro_batch, request.batch);
  request.keeps_gradients |= setup_.keeps_gradients;
  request.mixes_lengths = mixes_lengths;
  // A host gets views of the weights unless some are narrow, and its own arena is all it gives.
  request.may_pack = !terms.share || (is_narrow() && terms.share->arena.empty());
  if (has(Task::Generate)) {
    const Program& generator = program(Task::Generate);  // sampling may copy a row of its logits
    request.terms.other_bytes += bytes_per_token * input(Task::Generate)[0] +
                                 generator.graph.type(generator.scores).bytes_for(1);
  }
  request.notice = notice;
  return request;
}

/// A contrastive loss's batches are of rows, and its micro-batches of texts.
void TrainerCore::count_texts(FitRequest& request) const {
  Bytes cache = has(Task::Embed) ? gradient_cache_bytes(program(Task::Embed), request.batch) : 0;
  if (has(Task::Evaluate))
    cache = std::max(cache, gradient_cache_bytes(program(Task::Evaluate), run_.train.batch));
  request.terms.other_bytes += cache;
  request.batch *= request.main->format.input.shape[0];
  if (request.micro_batch)
    request.micro_batch = std::min(*run_.accumulation.micro_batch, request.batch);
}

Fit TrainerCore::fit(std::optional<Index> micro_batch) const {
  return fit_for(request_for(micro_batch));
}

Fit TrainerCore::fit_for(const FitRequest& request) const {
  return terms.share ? fit_share(run_, catalog_, request) : fit_process(run_, catalog_, request);
}

bool TrainerCore::depends_on(Index micro_batch) const {
  return rounds_by_micro_batch(graph()) || op_that_mixes_samples(graph()) ||
         micro_batch % micro_batch_unit(graph()) != 0;
}

Fit TrainerCore::fit_like(std::optional<Index> earlier) const {
  const bool mixes = op_that_mixes_samples(graph()).has_value();
  std::optional<Fit> found;
  if (earlier && depends_on(*earlier) && !mixes && !run_.accumulation.micro_batch) try {
      found = fit(earlier);
    } catch (const BudgetError&) {
      setup_.notice(
          std::format("the earlier micro-batch of {} does not fit this budget", *earlier));
    }
  if (!found) found = fit({});
  const Index now = found->report.micro_batch;
  if (earlier && now != earlier && (depends_on(*earlier) || depends_on(now)))
    setup_.notice(std::format(
        "warning: the micro-batch was {}, and is now {}, so the result may differ from a straight "
        "run's{}",
        *earlier, now, mixes ? "" : " by float32 rounding"));
  return std::move(*found);
}

void TrainerCore::keep_logits(bool keeps) {
  if (std::exchange(model_.keeps_logits, keeps) != keeps) build(Task::Train);
}

Fit TrainerCore::fastest_fit(std::optional<Index> earlier, bool must_keep_it) {
  keep_logits(false);
  Fit found = must_keep_it ? fit(earlier) : fit_like(earlier);
  if (!may_gain_from_logits(found.report, program(setup_.task).logit_bytes)) return found;
  const bool keeps_it = earlier && (must_keep_it || depends_on(*earlier));
  const auto micro_batch = keeps_it ? std::optional(found.report.micro_batch) : std::nullopt;
  const auto fit_again = [&, resident = found.resident](bool keeps) {
    keep_logits(keeps);
    FitRequest request = request_for(micro_batch);
    request.resident = resident;
    request.notice = [](const std::string&) {};
    return fit_for(request);
  };
  const double seconds = std::exchange(found, {}).report.step_seconds;
  try {
    Fit kept = fit_again(true);
    if (kept.report.step_seconds < seconds && !kept.report.disk.is_used() &&
        kept.report.arena <= available_bytes())
      return kept;
    // NOLINTBEGIN(bugprone-empty-catch): the budget, a host's arena or the disk has no room for it.
  } catch (const BudgetError&) {
  } catch (const InputError&) {
  }
  // NOLINTEND(bugprone-empty-catch)
  return fit_again(false);  // and not the first again, since the process may have grown
}

void TrainerCore::plan(std::optional<Index> earlier) {
  try {
    plan_sharding(run_, ranks_, [&](bool shards) {
      fit_ = {};
      if (!ranks_.alone() && std::exchange(shards_, shards) != shards) rebuild();
      fit_ = fastest_fit(earlier, /*must_keep_it=*/false);
      return report().disk.read_per_update + report().disk.written_per_update;
    });
  } catch (const BudgetError& refusal) {
    if (!refusal_is_final) throw;
    throw BudgetError(with_smaller_runs(refusal.smallest, refusal.minimum), refusal.minimum);
  }
  if (mixes_lengths && report().batch > 1 && !fit_.programs[0].may_split &&
      earlier != report().micro_batch)
    setup_.notice(
        "warning: each batch runs in one pass, so its rows are padded to the longest; with room "
        "for the gradients, they would be split by length");
  if (batches_ && samples && run_.train.steps != INT64_MAX) {
    const Index last =
        schedule().last_step(progress_, std::min(batches_->largest_batch(), *samples));
    fit_.report.disk.updates = std::max<Index>(last - progress_.step, 0);
  }
  ranks_.gather();  // none takes its arena while another still reckons what is free
}

void TrainerCore::start() {
  release_free_memory();
  storage_.emplace(run_.memory, report(),
                   terms.share ? terms.share->arena : std::span<std::byte>());
  bind();
  base_ = starting_->load(graph(), executor());
  starting_.reset();
  require_same_start();
}

void TrainerCore::bind() {
  std::vector<Task> tasks = further_tasks();
  tasks.insert(tasks.begin(), setup_.task);
  for (std::size_t i = 0; i < tasks.size(); ++i)
    engines_[index(tasks[i])].emplace(*model_.programs[index(tasks[i])], fit_.programs[i],
                                      storage_->space());
  packed_ops_ = fit_.programs[0].packed_ops;
  fit_.programs.clear();
}

void TrainerCore::replan(const PlanChange& change) {
  const bool widens = change.widens && is_narrow();
  model_.files.require_unchanged();  // now, since the new plan may have to read them
  std::optional<Spill> spill;
  if (widens || run_.memory.offload_dir) spill.emplace(run_.memory, graph(), executor());
  // Between updates the rest of the arena holds nothing, and planning needs the room.
  const Bytes kept = spill ? 0 : fit_.kept_bytes;
  storage_->release_after(kept);
  engine(setup_.task).executor().keep_packed({});

  const Model old_model = model_;
  const BudgetTerms old_terms = terms;
  try {
    terms.share->budget = change.budget.value_or(terms.share->budget);
    if (widens) model_.narrow.clear();
    if (change.detaches) model_.files = {};
    if (widens || change.detaches) rebuild();
    if (change.task) add(*change.task, change.input);
    const auto earlier = change.budget ? std::nullopt : std::optional(report().micro_batch);
    Fit next = fastest_fit(earlier, change.is_optional);
    release_free_memory();
    storage_->resize(next.report, kept);
    fit_ = std::move(next);
  } catch (...) {
    model_ = old_model;
    terms = old_terms;
    if (spill) spill->restore(graph(), executor());
    engine(setup_.task).executor().keep_packed(packed_ops_);
    throw;
  }
  bind();
  if (spill) spill->restore(graph(), executor());
}

}  // namespace snug
