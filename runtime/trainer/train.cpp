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
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.trainer;

import snug.config;
import snug.executor;
import snug.loader;
import snug.ops;
import snug.planner;
import snug.ranks;
import snug.report;
import :model_folder;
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

data::Loader::Options loader_options(const config::Run& run, const Session& session,
                                     data::Position start) {
  data::Loader::Options options{.start = start,
                                .ahead = run.data.prefetch * session.fit->main.micro_batch,
                                .rank_info = session.ranks.rank_info()};
  if (run.data.shuffle) options.shuffle = RandomKey(run.seed).fork("shuffle");
  return options;
}

Footprint footprint_of(const config::Run& run, const Session& session) {
  Footprint footprint;
  const Graph& graph = session.training[0].graph;
  for (const auto& [shape, tiles] : graph.whole_tensors()) {
    const Graph::Tensor& tensor = graph.tensors()[tiles[0]];
    const Bytes bytes = shape.elements() * size_of(tensor.type.dtype);
    footprint.snapshot += bytes;
    if (tensor.stored) footprint.model += bytes;
  }
  footprint.model += widened_by_merging(graph);
  const PlanReport& plan = session.fit->report;
  const auto updates = static_cast<double>(plan.disk.updates);
  footprint.has_several_snapshots =
      updates * plan.step_seconds > 60 * run.output.snapshot_minutes ||
      run.output.snapshot_every.value_or(INT64_MAX) < plan.disk.updates;
  return footprint;
}

class Loop {
 public:
  Loop(const config::Run& run, Session& session, Output& output, const Listener& listener)
      : run_(run), session_(session), output_(output), listener_(listener) {
    if (!fit_.forward_programs.empty())
      evaluator_.emplace(session.evaluation, fit_.forward_programs[0], storage_.space());
    session.weights->load(graph_, engine_.executor());
    if (!ranks_.alone())
      require_alike(ranks_,
                    {{"the starting weights' checksum", checksum_of(graph_, engine_.executor())}});
    try {
      if (run.data.pin_memory) loader_.pin();
    } catch (const Error& refusal) {
      listener.notice(std::string("warning: going on without data.pin_memory: ") + refusal.what());
    }
  }

  TrainReport run() {
    output_.begin(progress_.step, footprint_of(run_, session_));
    engine_.time_with(listener_.timed);
    try {
      train();
    } catch (const std::exception& fault) {
      rescue(fault);
      throw;
    }
    if (finished() && report_.validation && !std::isfinite(report_.validation->loss))
      throw Error(
          "the trained model's outputs overflow, so only its snapshot is saved; try a lower "
          "optimizer.lr");
    if (finished() || !output_.is_staged())
      save_model();
    else
      listener_.notice(
          "the earlier results stay until this run is complete; --resume goes on with it");
    report_.steps = progress_.step;
    report_.median_step_seconds = seconds_.get();
    report_.counters = engine_.counters();
    report_.measured_peak = peak_resident_bytes();
    for (const Ranks::Numbers& peak : ranks_.gather({static_cast<double>(report_.measured_peak)}))
      report_.rank_peaks.push_back(static_cast<Bytes>(peak[0]));
    return report_;
  }

 private:
  void train() {
    if (finished()) {
      listener_.notice("the run is complete; raise train.steps or epochs to go on");
      if (evaluator_) validate();
    }
    while (!finished() && !report_.stopped) {
      try {
        conclude(next_update());
      } catch (const Interrupted&) {
        report_.stopped = true;
      }
      const auto [stops, saves, unused] =
          ranks_.most({listener_.should_stop() ? 1.0 : 0.0, snapshot_is_due() ? 1.0 : 0.0});
      report_.stopped = report_.stopped || (stops > 0 && !finished());
      if ((report_.stopped || saves > 0) && saved_step_ < progress_.step) {
        save_together(ranks_, graph_, engine_.executor(), [&] { save_snapshot(); });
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
    if (update.loss) report_.last_loss = update.loss;
    if (!report_.first_loss) report_.first_loss = update.loss;
  }

  bool finished() const { return pace_.finished(progress_); }
  bool is_step(std::optional<Index> every) const { return every && progress_.step % *every == 0; }

  bool validation_is_due() const {
    const auto every = run_.train.validate_every;
    const bool epoch_ended = run_.train.epochs && progress_.position.sample == 0;
    return evaluator_ && (finished() || (every ? is_step(every) : epoch_ended));
  }

  std::optional<Evaluation> validate() {
    if (!ranks_.alone()) share_statistics(ranks_, graph_, engine_.executor());
    const auto result =
        evaluate(run_, *evaluator_, *session_.validation_data, ranks_, listener_.should_stop);
    report_.stopped = !result;
    if (!result) return result;
    if (!std::isfinite(result->loss))
      listener_.notice("warning: the validation loss is not finite: the model's outputs overflow");
    report_.validation = result;
    report_.validation_step = progress_.step;
    return result;
  }

  bool snapshot_is_due() const {
    return finished() || is_step(run_.output.snapshot_every) ||
           seconds_now() - last_snapshot_ >= 60 * run_.output.snapshot_minutes;
  }

  std::filesystem::path save_snapshot() {
    return output_.save({.progress = progress_,
                         .micro_batch = fit_.main.micro_batch,
                         .schedule_state = schedule_state_},
                        session_.snapshot_metadata, graph_, engine_.executor(), ranks_);
  }

  void save_model() {
    session_.weights_metadata.merge(metadata_for({.step = progress_.step}));
    session_.weights_metadata.merge(with_settings({}, inference_settings(run_)));
    output_.save_model(session_.weights_metadata, graph_, engine_.executor());
  }

  /// Whether this rank alone still has all of the state that the last whole update left.
  bool is_intact(const std::exception& fault) const {
    if (!is_in_batch_) return true;
    if (ranks_.alone()) return !engine_.was_updating() || has_overflowed_;
    // Ranks hear of each other's bad samples before any of them updates.
    const auto* other = dynamic_cast<const RankFailed*>(&fault);
    return (other ? other->failure.status : failure_of(fault).status) == BadInput;
  }

  /// Saves what a failure has left, if that is worth going on from.
  void rescue(const std::exception& fault) try {
    if (!output_.writes() || saved_step_ == progress_.step || !is_intact(fault)) return;
    try {
      if (fit_.report.sharded) throw Error("the optimizer's state is sharded");
      const std::filesystem::path file = save_snapshot();
      if (has_overflowed_ && has_diverged())
        std::filesystem::remove(file);
      else
        listener_.notice(std::format("saved update {} as {}; --resume goes on from it",
                                     progress_.step, file.string()));
    } catch (const Error&) {
      if (has_overflowed_ || output_.is_staged()) throw;
      save_model();
      listener_.notice(
          std::format("saved the weights of update {}, but no snapshot", progress_.step));
    }
  } catch (const std::exception& second) {  // the first is the one to report
    listener_.notice(std::format("could not save update {}: {}", progress_.step, second.what()));
  }

  /// Tells bad weights from a bad batch, by trying the batch before it again. This changes them.
  bool has_diverged() try {
    data::Loader::Options options = loader_options(run_, session_, last_batch_.first);
    options.ahead = 0;
    data::Loader loader(data_, session_.training[0].format, options);
    engine_.time_with({});
    engine_.run(feed_from(loader), last_batch_.second, {.update = progress_.applied + 1});
    return false;
  } catch (const ops::NonFiniteLoss&) {
    return true;
  }

  UpdateReport next_update() {
    const double start = seconds_now();
    const Progress before = progress_;
    const Index scheduled = session_.batches.next_batch(before.step + 1);
    const Index first = before.position.number(data_.size());
    const Batch batch =
        batch_from(first, std::min(scheduled, data_.size() - before.position.sample));
    const StepContext context{.update = before.applied + 1,
                              .seed = run_.seed,
                              .learning_rate = pace_.learning_rate(before, scheduled)};
    const Totals totals = run_batch(batch, context);
    progress_ = {before.step + 1, before.applied + (totals.counted > 0 ? 1 : 0),
                 data::Position::of(first + batch.samples, data_.size())};
    last_batch_ = {before.position, batch};

    const UpdateReport update{.step = progress_.step,
                              .total_steps = pace_.last_step(progress_, scheduled),
                              .epoch = before.position.epoch,
                              .samples = batch.samples,
                              .loss = totals.mean_loss(),
                              .gradient_norm = totals.gradient_norm,
                              .learning_rate = context.learning_rate,
                              .seconds = seconds_now() - start};
    session_.batches.observe(observation_of(update.step, batch, totals));
    schedule_state_ = session_.batches.save();
    if (!update.loss)
      listener_.notice(
          std::format("every target of update {} is ignored, so it changed nothing", update.step));
    return update;
  }

  Batch batch_from(Index first, Index samples) const {
    const RankInfo rank_info = ranks_.rank_info();
    const Index probe = session_.batches.probe_samples();
    return {samples, run_.accumulation.mean, probe,
            Portion{rank_info.dealt(first, samples),
                    rank_info.dealt(first, probe),
                    {static_cast<int>(rank_info.next_dealt(first) - first), rank_info.ranks}}};
  }

  Totals run_batch(const Batch& batch, const StepContext& context) {
    try {
      is_in_batch_ = true;
      const Totals totals = engine_.run(feed_, batch, context);
      is_in_batch_ = false;
      return totals;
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
  Ranks& ranks_ = session_.ranks;
  const Fit& fit_ = *session_.fit;
  const Graph& graph_ = session_.training[0].graph;
  const data::Dataset& data_ = *session_.training_data;
  const TrainingSchedule pace_{run_, data_.size()};
  const Storage storage_{run_, fit_.report};
  Engine engine_{session_.training, fit_.main, storage_.space()};
  std::optional<Engine> evaluator_;
  data::Loader loader_{data_, session_.training[0].format,
                       loader_options(run_, session_, session_.start.position)};
  Progress progress_{
      session_.start.step, session_.start.applied,
      data::Position::of(session_.start.position.number(data_.size()), data_.size())};
  /// A batch can be given up halfway, unless that would leave a trace or other ranks waiting.
  const Feed feed_ =
      interruptible_feed(loader_, [this, may = ranks_.alone() && !op_that_mixes_samples(graph_)] {
        return may && progress_.step > 0 && listener_.should_stop();
      });
  std::vector<std::byte> schedule_state_ =
      session_.batches.save();  ///< as of the last whole update
  std::pair<data::Position, Batch> last_batch_;
  bool is_in_batch_ = false;
  bool has_overflowed_ = false;
  Index saved_step_ = progress_.step;
  double last_snapshot_ = seconds_now();
  RecentMedian seconds_;
  TrainReport report_{.plan = fit_.report,
                      .truncated_rows = session_.rows.truncated,
                      .left_out_rows = session_.rows.left_out};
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
  const config::Run nowhere;
  Output output(ranks.leads() ? run : nowhere, ranks.leads() ? options : TrainOptions{}, listener);
  std::optional<Snapshot> resumed = common_snapshot(ranks, output.take_snapshot());
  if (resumed) keep_starting_defaults(run, *resumed);
  Session session(run, ranks, options, std::exchange(resumed, {}), listener);
  if (!run.output.dir) listener.notice("the run has no output.dir, so nothing will be written");
  if (options.resume && session.start.step == 0)
    listener.notice("there is no snapshot to resume from, so the run starts from the beginning");
  listener.planned(session.fit->report);
  return Loop(run, session, output, listener).run();
}

}  // namespace snug
