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
#include <vector>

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
  const auto [all_positions, all_padding, unused] =
      ranks.sum({static_cast<double>(positions), static_cast<double>(padding)});
  positions = static_cast<Index>(all_positions);
  padding = static_cast<Index>(all_padding);
}

Evaluation evaluation_of(const config::Run& run, const Totals& totals, Index samples) {
  if (totals.counted == 0) throw InputError("every target of the validation data is ignored");
  Evaluation result{.loss = *totals.mean_loss(),
                    .samples = samples,
                    .positions = {totals.positions, totals.padding}};
  if (run.model.has_task(config::ModelTask::Language))
    result.perplexity = std::exp(result.loss);
  else if (run.loss == config::Loss::Mse)
    result.rmse = std::sqrt(result.loss);
  else
    result.accuracy = totals.hits / static_cast<double>(totals.counted);
  return result;
}

Feed feed_from(data::Loader& loader, Tick tick) {
  return {
      .fill =
          [&loader](const Program& program, const Executor& executor, const StepContext& context) {
            loader.take(executor.view(program.inputs[0], context),
                        program.target ? executor.view(*program.target, context)
                                       : TensorView{nullptr, {context.samples, 0}});
          },
      .next = [&loader](Index left, Index most,
                        bool may_split) { return loader.next(left, most, may_split); },
      .tick = std::move(tick),
      .take_row = [&loader](const TensorView& row) { loader.take(row, {nullptr, {1, 0}}); }};
}

Engine::Engine(const Program& program, const PlannedProgram& planned, Space space)
    : program_(program),
      executor_(program.graph, planned.micro_batch, planned.plan, space),
      may_split_(planned.may_split),
      scoring_segment_(executor_.segment_writing(program.scores)),
      scratch_(kernels::sum_squares_scratch(program.graph.cpu())) {
  executor_.keep_packed(planned.packed_ops);
  if (executor_.segments() > 1) {  // so that a step allocates nothing
    sweep_.reserve(executor_.sweep());
    sweep_lists_.reserve(2 * executor_.sweep() * planned.micro_batch);
  }
  if (program.padding) lengths_.reserve(planned.micro_batch);
  if (program.reducer) program.reducer->overlap(executor_, planned.plan.plan());
}

Totals Engine::run(const Feed& feed, const Batch& batch, StepContext context) {
  Totals totals;
  const Portion own = batch.own.value_or(Portion{batch.samples, batch.probe});
  context.rank_info = own.turn;
  context.keeps_gradients = batch.probe > 0;
  has_sums_ = is_updating_ = false;
  sweep_.clear();
  const auto run_until = [&](Index end, bool is_last) {
    for (; context.first_sample < end; context.first_sample += context.samples) {
      fill(feed, context, end, totals);
      const bool ends = context.first_sample + context.samples == end;
      const bool ends_sweep = ends || std::ssize(sweep_) + 1 == executor_.sweep();
      context.updates = is_last && ends;
      run_micro_batch(batch, context, ends_sweep, totals);
      if (ends_sweep) finish_sweep(feed, totals);
    }
  };
  if (batch.probe > 0 && batch.probe < batch.samples) {
    run_until(own.probe, /*is_last=*/false);
    measure_probe(totals);
  }
  run_until(own.samples, /*is_last=*/true);
  if (ranks() != nullptr) finish_with_others(batch, context, totals);
  is_updating_ = false;
  if (totals.counted == 0) return totals;

  if (const auto& norm = program_.gradient_norm)
    totals.gradient_norm =
        *executor_.view(*norm).floats() / (batch.mean ? 1 : static_cast<double>(totals.counted));
  else if (batch.probe > 0)
    totals.gradient_norm = mean_gradient_norm(totals.counted);
  return totals;
}

Totals Engine::predict(const Feed& feed, const StepContext& whole,
                       const std::function<void(Index, const TensorView&)>& take) {
  Totals totals;
  for (StepContext part = whole; part.first_sample < whole.samples;
       part.first_sample += part.samples) {
    fill(feed, part, whole.samples, totals);
    executor_.run(part);
    const TensorView outputs = executor_.view(program_.scores, part);
    for (Index row = 0; row < part.samples; ++row)
      take(part.first_sample + row + (part.shifts.empty() ? 0 : part.shifts[row]),
           outputs.row(row));
  }
  return totals;
}

void Engine::fill(const Feed& feed, StepContext& context, Index end, Totals& totals) {
  if (feed.tick) feed.tick(progress_at(0, context.first_sample));
  const data::MicroBatch part =
      feed.next(end - context.first_sample, executor_.micro_batch(), may_split_);
  context.samples = part.samples;
  context.length = part.length;
  context.shifts = part.shifts;
  context.lengths = part.lengths;
  feed.fill(program_, executor_, context);
  if (program_.padding && context.lengths.empty()) find_lengths(context);
  totals.positions += part.samples * part.length.value_or(0);
  totals.padding += part.padding;
}

void Engine::find_lengths(StepContext& context) {
  const TensorView tokens = executor_.view(program_.inputs[0], context);
  lengths_.assign(context.samples, tokens.shape[1]);
  for (Index sample = 0; sample < context.samples; ++sample) {
    const auto* ids = tokens.row(sample).as<std::int32_t>();
    for (Index& length = lengths_[sample]; length > 1 && ids[length - 1] == program_.padding;)
      --length;
  }
  context.lengths = lengths_;
}

void Engine::run_micro_batch(const Batch& batch, StepContext context, bool ends_sweep,
                             Totals& totals) {
  totals.counted += count_targets(executor_.view(*program_.target, context));
  if (batch.counted) totals.counted = *batch.counted;
  if (totals.counted == 0) return;

  context.accumulates = std::exchange(has_sums_, true);
  context.gradient_scale = batch.mean ? 1 / static_cast<double>(totals.counted) : 1;
  if (program_.reducer && context.updates) {
    is_updating_ = true;
    program_.reducer->finish_batch(executor_, context, totals.counted, batch.mean);
    add_scores(executor_.view(program_.scores, context), totals);
    return;
  }
  run_segment(context, {0, std::ssize(sweep_), ends_sweep}, totals);
  if (executor_.segments() > 1) remember(context);
}

void Engine::run_segment(const StepContext& context, SegmentRun part, Totals& totals) {
  is_updating_ = is_updating_ || (context.updates && executor_.has_updates(part.segment));
  executor_.run(context, part);
  if (part.segment == scoring_segment_)
    add_scores(executor_.view(program_.scores, context), totals);
}

void Engine::remember(StepContext context) {
  if (sweep_.empty()) sweep_lists_.clear();
  for (std::span<const Index>* list : {&context.shifts, &context.lengths}) {
    if (list->empty()) continue;  // kernels then expect no address
    sweep_lists_.insert(sweep_lists_.end(), list->begin(), list->end());
    *list = std::span(sweep_lists_).last(list->size());
  }
  sweep_.push_back(context);
}

Index Engine::progress_at(std::size_t segment, Index sample) const {
  if (sweep_.empty()) return sample;
  const Index first = sweep_.front().first_sample;
  const Index samples = sweep_.back().first_sample + sweep_.back().samples - first;
  return first + (static_cast<Index>(segment) * samples + sample - first) /
                     static_cast<Index>(executor_.segments());
}

void Engine::finish_sweep(const Feed& feed, Totals& totals) {
  for (std::size_t segment = 1; segment < executor_.segments(); ++segment)
    for (Index index = 0; index < std::ssize(sweep_); ++index) {
      // Once some weights have changed, to stop would lose them all.
      if (feed.tick && !is_updating_) feed.tick(progress_at(segment, sweep_[index].first_sample));
      run_segment(sweep_[index], {segment, index, index + 1 == std::ssize(sweep_)}, totals);
    }
  sweep_.clear();
}

void Engine::measure_probe(Totals& totals) {
  const auto counted = static_cast<double>(totals.counted);
  totals.probe_counted = ranks() ? static_cast<Index>(ranks()->sum({counted})[0]) : totals.counted;
  if (totals.probe_counted == 0) return;
  if (const auto& reducer = program_.reducer) reducer->move_to_owners(executor_, has_sums_);
  has_sums_ = true;
  totals.probe_gradient_norm = mean_gradient_norm(totals.probe_counted);
}

void Engine::finish_with_others(const Batch& batch, StepContext context, Totals& totals) {
  if (!is_updating_) {
    context.samples = 1;
    context.accumulates = has_sums_;
    context.updates = context.idle = is_updating_ = true;
    program_.reducer->finish_batch(executor_, context, totals.counted, batch.mean);
  }
  totals.add_up(*ranks());
}

double Engine::mean_gradient_norm(Index counted) const {
  double squares = 0;
  for (const ParameterGradient& target : program_.gradients) {
    const Slice own = (ranks() ? ranks()->rank_info() : RankInfo{})
                          .slice_of(program_.graph.type(target.gradient).shape.elements());
    const auto add = in_even_pieces([&](Index first, const TensorView& sum) {
      const Slice part = own.within({first, sum.elements()});
      squares += kernels::sum_squares(program_.graph.cpu(), sum.floats() + part.first, part.count,
                                      kernels::Scratch(scratch_.bytes()));
    });
    executor_.read(target.gradient, std::cref(add));  // a copy would allocate
  }
  if (ranks() != nullptr) squares = ranks()->sum({squares})[0];
  return std::sqrt(squares) / static_cast<double>(counted);
}

}  // namespace snug
