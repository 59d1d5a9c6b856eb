module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>

module snug.programs;

namespace snug {
namespace {

Index count_targets(const TensorView& targets) {
  if (targets.dtype != DType::I32) return targets.elements();
  const std::span classes(targets.as<std::int32_t>(), targets.elements());
  return targets.elements() - std::ranges::count(classes, ignored_target);
}

void add_scores(const TensorView& scores, Totals& totals) {
  for (const auto [loss, hits] :
       std::span(scores.as<ops::Score>(), scores.bytes() / sizeof(ops::Score))) {
    totals.loss += loss;
    totals.hits += hits;
  }
}

}  // namespace

void Totals::add_up(Ranks& ranks) {
  const auto [all_loss, all_hits, all_counted] =
      ranks.sum({loss, hits, static_cast<double>(counted)});
  loss = all_loss;
  hits = all_hits;
  counted = static_cast<Index>(all_counted);
}

Evaluation evaluation_of(const config::Run& run, const Totals& totals, Index samples) {
  if (totals.counted == 0) throw InputError("every target of the validation data is ignored");
  Evaluation result{.loss = *totals.mean_loss(), .samples = samples};
  if (!std::holds_alternative<config::Sequential>(run.model.family))
    result.perplexity = std::exp(result.loss);
  else if (run.loss != config::Loss::Mse)
    result.accuracy = totals.hits / static_cast<double>(totals.counted);
  return result;
}

Feed feed_from(data::Loader& loader, Tick tick) {
  return {
      .fill =
          [&loader](const Program& program, const Executor& executor, const StepContext& context) {
            loader.take(executor.view(program.inputs[0], context.samples),
                        executor.view(program.target, context.samples));
          },
      .longest = [&loader](Index samples) { return loader.longest(samples); },
      .tick = std::move(tick)};
}

Engine::Engine(std::span<const Program> programs, const PlannedProgram& planned, Space space)
    : programs_(programs), scratch_(kernels::sum_squares_scratch(programs[0].graph.cpu())) {
  executors_.reserve(programs.size());
  for (std::size_t i = 0; i < programs.size(); ++i) {
    executors_.emplace_back(programs[i].graph, planned.micro_batch, planned.plans[i], space);
    if (programs[i].reducer) programs[i].reducer->overlap(executors_[i], planned.plans[i].plan());
  }
}

Totals Engine::run(const Feed& feed, const Batch& batch, StepContext context) {
  Totals totals;
  const Portion own = batch.own.value_or(Portion{batch.samples, batch.probe});
  context.rank_info = own.turn;
  context.keeps_gradients = batch.probe > 0;
  has_sums_ = is_updating_ = false;
  const auto run_until = [&](Index end, bool is_last) {
    for (; context.first_sample < end; context.first_sample += context.samples) {
      context.samples = std::min(executor().micro_batch(), end - context.first_sample);
      context.updates = is_last && context.first_sample + context.samples == end;
      run_micro_batch(feed, batch, context, totals);
    }
  };
  if (batch.probe > 0 && batch.probe < batch.samples) {
    run_until(own.probe, /*is_last=*/false);
    measure_probe(totals);
  }
  run_until(own.samples, /*is_last=*/true);
  if (ranks() != nullptr) finish_with_others(batch, context, totals);
  if (totals.counted == 0) return totals;

  if (const auto& norm = programs_[latest_].gradient_norm)
    totals.gradient_norm = *executors_[latest_].view(*norm).floats() /
                           (batch.mean ? 1 : static_cast<double>(totals.counted));
  else if (batch.probe > 0)
    totals.gradient_norm = mean_gradient_norm(totals.counted);
  return totals;
}

void Engine::predict(const Feed& feed, const StepContext& whole,
                     const std::function<void(Index, const TensorView&)>& take) {
  for (StepContext part = whole; part.first_sample < whole.samples;
       part.first_sample += part.samples) {
    part.samples = std::min(executor().micro_batch(), whole.samples - part.first_sample);
    latest_ = fill(feed, part);
    executors_[latest_].run(part);
    const TensorView outputs = executors_[latest_].view(programs_[latest_].scores, part.samples);
    for (Index row = 0; row < part.samples; ++row) take(part.first_sample + row, outputs.row(row));
  }
}

std::size_t Engine::fill(const Feed& feed, const StepContext& context) const {
  if (feed.tick) feed.tick(context.first_sample);
  const std::optional<Index> needed = feed.longest(context.samples);
  std::size_t chosen = needed ? programs_.size() - 1 : 0;
  while (chosen > 0 && programs_[chosen].format.input.shape[0] < *needed) --chosen;
  feed.fill(programs_[chosen], executors_[chosen], context);
  return chosen;
}

void Engine::run_micro_batch(const Feed& feed, const Batch& batch, StepContext context,
                             Totals& totals) {
  const std::size_t chosen = fill(feed, context);
  const Program& program = programs_[chosen];
  Executor& executor = executors_[chosen];
  totals.counted += count_targets(executor.view(program.target, context.samples));
  if (totals.counted == 0) return;

  context.accumulates = std::exchange(has_sums_, true);
  is_updating_ = context.updates;
  context.gradient_scale = batch.mean ? 1 / static_cast<double>(totals.counted) : 1;
  if (program.reducer && context.updates)
    program.reducer->finish_batch(executor, context, totals.counted, batch.mean);
  else
    executor.run(context);
  latest_ = chosen;
  add_scores(executor.view(program.scores, context.samples), totals);
}

void Engine::measure_probe(Totals& totals) {
  const auto counted = static_cast<double>(totals.counted);
  totals.probe_counted = ranks() ? static_cast<Index>(ranks()->sum({counted})[0]) : totals.counted;
  if (totals.probe_counted == 0) return;
  if (const auto& reducer = programs_[0].reducer) reducer->move_to_owners(executor(), has_sums_);
  has_sums_ = true;
  totals.probe_gradient_norm = mean_gradient_norm(totals.probe_counted);
}

void Engine::finish_with_others(const Batch& batch, StepContext context, Totals& totals) {
  if (!is_updating_) {
    context.samples = 1;
    context.accumulates = has_sums_;
    context.updates = context.idle = is_updating_ = true;
    programs_[0].reducer->finish_batch(executor(), context, totals.counted, batch.mean);
    latest_ = 0;
  }
  totals.add_up(*ranks());
}

double Engine::mean_gradient_norm(Index counted) const {
  double squares = 0;
  for (const ParameterGradient& target : programs_[0].gradients) {
    const TensorView sum = executor().read(target.gradient);
    const auto [first, count] =
        (ranks() ? ranks()->rank_info() : RankInfo{}).slice_of(sum.elements());
    squares += kernels::sum_squares(programs_[0].graph.cpu(), sum.floats() + first, count,
                                    kernels::Scratch(scratch_.bytes()));
  }
  if (ranks() != nullptr) squares = ranks()->sum({squares})[0];
  return std::sqrt(squares) / static_cast<double>(counted);
}

}  // namespace snug
