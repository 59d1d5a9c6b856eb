module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <format>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.jobs;

import snug.datasets;
import snug.loader;
import snug.ops;
import snug.optimizer;
import snug.programs;
import snug.snapshots;
import snug.trainer;
import :output;
import :session;

namespace snug {
namespace {

/// The median of the latest values, so that a long run's memory stays flat.
class RecentMedian {
 public:
  void add(double value) { values_[count_++ % values_.size()] = value; }
  double get() const {
    if (count_ == 0) return 0;
    std::vector<double> sorted(values_.data(), values_.data() + std::min(count_, values_.size()));
    std::ranges::sort(sorted);
    return (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
  }

 private:
  std::vector<double> values_ = std::vector<double>(4096);
  std::size_t count_ = 0;
};

Footprint footprint_of(const config::Run& run, const TrainerCore& trainer) {
  Footprint footprint;
  const Graph& graph = trainer.graph();
  for (const auto& [shape, tiles] : graph.whole_tensors()) {
    const Graph::Tensor& tensor = graph.tensors()[tiles[0]];
    const Bytes bytes = shape.elements() * size_of(tensor.saved_dtype());
    const bool is_left_out = trainer.base() != nullptr && trainer.base()->contains(tensor.name);
    (is_left_out ? footprint.base : footprint.snapshot) += bytes;
    if (tensor.stored) footprint.model += bytes;
  }
  footprint.model += widened_by_merging(graph);
  const PlanReport& plan = trainer.report();
  const auto updates = static_cast<double>(plan.disk.updates);
  if (updates * plan.step_seconds > 60 * run.output.snapshot_minutes ||
      run.output.snapshot_every.value_or(INT64_MAX) < plan.disk.updates)
    footprint.snapshots = 2;
  if (run.train.keeps_best) ++footprint.snapshots;
  return footprint;
}

class Loop {
 public:
  Loop(const config::Run& run, Session& session, Output& output, const Listener& listener)
      : run_(run), session_(session), output_(output), listener_(listener) {}

  TrainReport run(bool validates_first) {
    trainer_.start();
    data_.start_reading();
    output_.begin(progress_.step, footprint_of(run_, trainer_));
    trainer_.engine(Task::Train).time_with(listener_.timed);
    find_best();
    try {
      if (validates_first && progress_.step == 0) validate_start();
      train();
    } catch (const std::exception& fault) {
      rescue(fault);
      throw;
    }
    weigh_last_validation();
    report_progress();
    if (finished() && report_.validation && !std::isfinite(report_.validation->loss))
      throw Error(
          "the trained model's outputs overflow, so only its snapshot is saved; try a lower "
          "optimizer.lr");
    if (progress_.step == 0)
      listener_.notice("stopped before the first update, so nothing is saved");
    else if (finished() || !output_.is_staged())
      output_.save_model(trainer_);
    else
      listener_.notice(
          "the earlier results stay until this run is complete; --resume goes on with it");
    report_.measured_peak = peak_resident_bytes();
    for (const Ranks::Numbers& peak : ranks_.gather({static_cast<double>(report_.measured_peak)}))
      report_.rank_peaks.push_back(static_cast<Bytes>(peak[0]));
    return report_;
  }

 private:
  /// A resumed run can keep its best weights only if their snapshot is still there.
  void find_best() {
    if (!run_.train.keeps_best || !validations_.best) return;
    if (!ranks_.any(output_.writes() && !output_.keep_as_best(validations_.best_step))) return;
    listener_.notice(std::format(
        "warning: update {} was the best so far, but has no snapshot, so it cannot be kept",
        validations_.best_step));
    validations_ = {validations_.samples, validations_.starting_loss};
  }

  /// One that only the run's end brought about is in no snapshot, since a longer run never has it.
  void weigh_last_validation() {
    if (!report_.validation || report_.validation_step <= validations_.latest_step) return;
    validations_.add(report_.validation_step, *report_.validation);
    if (is_best_to_keep()) output_.keep_as_best(progress_.step);
  }

  void report_progress() {
    report_.steps = progress_.step;
    report_.median_step_seconds = seconds_.get();
    report_.counters = trainer_.engine(Task::Train).counters();
    report_.starting_validation_loss = validations_.starting_loss;
    report_.ended_early = !trainer_.schedule().finished(progress_) && is_out_of_patience();
    if (!validations_.best) return;
    report_.best_step = validations_.best_step;
    if (!run_.train.keeps_best) return;
    report_.keeps_best = true;
    report_.validation = validations_.best;
    report_.validation_step = validations_.best_step;
  }

  void train() {
    if (finished())
      listener_.notice(
          std::format("the run is complete; raise train.{} to go on",
                      trainer_.schedule().finished(progress_) ? "steps or epochs" : "patience"));
    // A signal may have cut the last validation short.
    if (validation_is_due() && (finished() || validations_.latest_step < progress_.step)) {
      validate();
      if (is_best_to_keep()) output_.keep_as_best(progress_.step);
    }
    while (!finished() && !report_.stopped) {
      try {
        conclude(next_update());
      } catch (const Cancelled&) {
        report_.stopped = true;
      }
      const auto [stops, saves, unused] =
          ranks_.most({listener_.should_stop() ? 1.0 : 0.0, snapshot_is_due() ? 1.0 : 0.0});
      report_.stopped = report_.stopped || (stops > 0 && !finished());
      if ((report_.stopped || saves > 0) && saved_step_ < progress_.step) {
        trainer_.on_first_rank([&] { output_.save(trainer_, session_.settings, validations_); });
        output_.drop_old_snapshots();
        saved_step_ = progress_.step;
        last_snapshot_ = seconds_now();
      }
    }
  }

  void conclude(UpdateReport update) {
    try {
      if (validation_is_due()) update.validation = validate();
    } catch (const std::exception&) {
      output_.record(update);  // the snapshot that is saved next vouches for it
      throw;
    }
    output_.record(update);
    listener_.updated(update);
    seconds_.add(update.seconds);
    report_.positions.computed += update.positions.computed;
    report_.positions.padded += update.positions.padded;
    if (update.loss) report_.last_loss = update.loss;
    if (!report_.first_loss) report_.first_loss = update.loss;
  }

  bool finished() const { return trainer_.schedule().finished(progress_) || is_out_of_patience(); }
  bool is_out_of_patience() const {
    return validations_.since_best >= run_.train.patience.value_or(INT64_MAX);
  }
  bool is_best_to_keep() const {
    return run_.train.keeps_best && validations_.best && validations_.best_step == progress_.step;
  }
  bool is_step(std::optional<Index> every) const { return every && progress_.step % *every == 0; }

  bool validation_is_scheduled() const {
    if (run_.train.validate_every) return is_step(run_.train.validate_every);
    return run_.train.epochs && progress_.position.sample == 0;
  }
  bool validation_is_due() const {
    return data_.validates() && (finished() || validation_is_scheduled());
  }

  void validate_start() {
    if (!data_.validates()) return;
    const std::optional<Evaluation> result = data_.validate(stopper(/*may=*/true));
    report_.stopped = !result;
    if (!result) return;
    validations_.starting_loss = result->loss;
    listener_.notice("validation before training: " + to_text(*result));
  }

  std::optional<Evaluation> validate() {
    const std::optional<Evaluation> result = data_.validate(stopper(/*may=*/true));
    report_.stopped = !result;
    if (!result) return result;
    if (!std::isfinite(result->loss))
      listener_.notice("warning: the validation loss is not finite: the model's outputs overflow");
    report_.validation = result;
    report_.validation_step = progress_.step;
    if (validations_.latest_step < progress_.step && validation_is_scheduled())
      validations_.add(progress_.step, *result);
    return result;
  }

  bool snapshot_is_due() const {
    return finished() || is_best_to_keep() || is_step(run_.output.snapshot_every) ||
           seconds_now() - last_snapshot_ >= 60 * run_.output.snapshot_minutes;
  }

  /// Whether this rank alone still has all of the state that the last whole update left.
  bool is_intact(const std::exception& fault) const {
    if (!is_in_batch_) return true;
    if (ranks_.alone()) return !trainer_.engine(Task::Train).was_updating() || has_overflowed_;
    // Ranks hear of each other's bad samples before any of them updates.
    const auto* other = dynamic_cast<const RankFailed*>(&fault);
    return (other ? other->failure.status : failure_of(fault).status) == BadInput;
  }

  /// Saves what a failure has left, if that is worth going on from.
  void rescue(const std::exception& fault) try {
    if (!output_.writes() || saved_step_ == progress_.step || !is_intact(fault)) return;
    try {
      if (trainer_.report().sharded) throw Error("the optimizer's state is sharded");
      const std::filesystem::path file = output_.save(trainer_, session_.settings, validations_);
      if (has_overflowed_ && has_diverged())
        std::filesystem::remove(file);
      else
        listener_.notice(std::format("saved update {} as {}; --resume goes on from it",
                                     progress_.step, file.string()));
    } catch (const Error&) {
      if (has_overflowed_ || output_.is_staged()) throw;
      output_.save_model(trainer_);
      listener_.notice(
          std::format("saved the weights of update {}, but no snapshot", progress_.step));
    }
  } catch (const std::exception& second) {  // the first is the one to report
    listener_.notice(std::format("could not save update {}: {}", progress_.step, second.what()));
  }

  /// Tells bad weights from a bad batch, by trying the batch before it again. This changes them.
  bool has_diverged() try {
    trainer_.engine(Task::Train).time_with({});
    data_.repeat(last_batch_.first, last_batch_.second);
    return false;
  } catch (const ops::NonFiniteLoss&) {
    return true;
  }

  Tick stopper(bool may) const {
    return [this, may](Index) {
      if (may && listener_.should_stop()) throw Cancelled();
    };
  }

  UpdateReport next_update() {
    try {
      const data::Position start = progress_.position;
      is_in_batch_ = true;
      const UpdateReport update = data_.step(stopper(may_abandon_batch_ && progress_.step > 0));
      is_in_batch_ = false;
      last_batch_ = {start, update.samples};
      if (!update.loss)
        listener_.notice(std::format("every target of update {} is ignored, so it changed nothing",
                                     update.step));
      return update;
    } catch (const ops::NonFiniteLoss& fault) {
      has_overflowed_ = true;
      throw Error(std::format("{} at update {}; {}", fault.what(), progress_.step + 1,
                              progress_.step == 0
                                  ? "check the scale of the data and of the starting weights"
                                  : "try a lower optimizer.lr, or set optimizer.clip_norm"));
    }
  }

  const config::Run& run_;
  Session& session_;
  Output& output_;
  const Listener& listener_;
  TrainerCore& trainer_ = *session_.trainer;
  TrainingData& data_ = *session_.data;
  Validations& validations_ = session_.validations;
  Ranks& ranks_ = trainer_.ranks();
  const Progress& progress_ = trainer_.progress();
  /// Unless that would leave a trace, or other ranks waiting.
  const bool may_abandon_batch_ = ranks_.alone() && !op_that_mixes_samples(trainer_.graph());
  std::pair<data::Position, Index> last_batch_;  ///< its start, and its samples
  bool is_in_batch_ = false;
  bool has_overflowed_ = false;
  Index saved_step_ = progress_.step;
  double last_snapshot_ = seconds_now();
  RecentMedian seconds_;
  TrainReport report_{.plan = trainer_.report(),
                      .truncated_rows = data_.rows().truncated,
                      .left_out_rows = data_.rows().left_out};
};

/// Rank 0 finds it, and the others read the same file.
std::optional<Snapshot> common_snapshot(Ranks& ranks, std::optional<Snapshot> found) {
  const std::string file =
      ranks.broadcast(found ? std::filesystem::absolute(found->file).string() : "");
  if (ranks.leads() || file.empty()) return found;
  if (!std::filesystem::exists(file))
    throw InputError("to resume, every rank must see the snapshot " + file +
                     "; copy it here, or put output.dir on a shared disk");
  return read_snapshot(file);
}

}  // namespace

TrainReport train_run(config::Run run, Ranks& ranks, TrainOptions options,
                      const Listener& listener) {
  adopt_optimizer_defaults(run);
  const config::Run nowhere;
  Output output(ranks.leads() ? run : nowhere, ranks.leads() ? options : TrainOptions{}, listener);
  std::optional<Snapshot> resumed = common_snapshot(ranks, output.take_snapshot());
  if (resumed) keep_starting_defaults(run, *resumed);
  settle_schema(run, resumed ? std::optional(resumed->file) : std::nullopt, listener.notice);
  Session session(run, ranks, options, std::exchange(resumed, {}), listener);
  output.set_base_files(std::move(session.base_files));
  if (!run.output.dir) listener.notice("the run has no output.dir, so nothing will be written");
  if (options.resume && session.trainer->progress().step == 0)
    listener.notice("there is no snapshot to resume from, so the run starts from the beginning");
  listener.planned(session.trainer->report());
  if (options.only_plans) return {.plan = session.trainer->report()};
  return Loop(run, session, output, listener).run(options.validates_first);
}

}  // namespace snug
