module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

module snug.trainer;

import snug.config;
import snug.data;
import snug.executor;
import snug.ops;
import snug.planner;
import snug.ranks;
import snug.report;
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

data::Loader::Options loader_options(const config::Run& run, const Session& session) {
  data::Loader::Options options{.start = session.start.position,
                                .ahead = run.data.prefetch * session.fit->main.micro_batch,
                                .seat = session.ranks.seat()};
  if (run.data.shuffle) options.shuffle = RandomKey(run.seed).fork("shuffle");
  return options;
}

class Loop {
 public:
  Loop(const config::Run& run, Session& session, const Listener& listener)
      : run_(run), session_(session), listener_(listener) {
    if (!fit_.beside.empty())
      evaluator_.emplace(session.evaluation, fit_.beside[0], storage_.space());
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

  TrainReport run(Output& output) {
    output.begin(progress_.step);
    engine_.time_with(listener_.timed);
    TrainReport report{.plan = fit_.report};
    RecentMedian seconds;
    if (finished()) listener_.notice("the run is complete; raise train.steps or epochs to go on");
    while (!finished() && !report.stopped) {
      UpdateReport update = next_update();
      if (validation_is_due()) report.validation = update.validation = validate();
      output.record(update);
      listener_.updated(update);
      seconds.add(update.seconds);
      if (update.loss) report.last_loss = update.loss;
      if (!report.first_loss) report.first_loss = update.loss;
      const auto [stops, saves, unused] =
          ranks_.most({listener_.should_stop() ? 1.0 : 0.0, snapshot_is_due() ? 1.0 : 0.0});
      report.stopped = stops > 0 && !finished();
      if (report.stopped || saves > 0) save_snapshot(output);
    }
    output.save_model(session_.weights_metadata, graph_, engine_.executor());
    report.steps = progress_.step;
    report.median_step_seconds = seconds.get();
    report.counters = engine_.counters();
    report.measured_peak = peak_resident_bytes();
    for (const Ranks::Numbers& peak : ranks_.gather({static_cast<double>(report.measured_peak)}))
      report.rank_peaks.push_back(static_cast<Bytes>(peak[0]));
    return report;
  }

 private:
  bool finished() const { return pace_.finished(progress_); }
  bool is_step(std::optional<Index> every) const { return every && progress_.step % *every == 0; }

  bool validation_is_due() const {
    const auto every = run_.train.validate_every;
    const bool epoch_ended = run_.train.epochs && progress_.position.sample == 0;
    return evaluator_ && (finished() || (every ? is_step(every) : epoch_ended));
  }

  Evaluation validate() {
    if (!ranks_.alone()) share_statistics(ranks_, graph_, engine_.executor());
    const Evaluation result = evaluate(run_, *evaluator_, *session_.validation_data, ranks_);
    if (!std::isfinite(result.loss))
      listener_.notice("warning: the validation loss is not finite: the model's outputs overflow");
    return result;
  }

  bool snapshot_is_due() const {
    return finished() || is_step(run_.output.snapshot_every) ||
           seconds_now() - last_snapshot_ >= 60 * run_.output.snapshot_minutes;
  }

  void save_snapshot(Output& output) {
    save_together(ranks_, graph_, engine_.executor(), [&] {
      output.save({.progress = progress_,
                   .micro_batch = fit_.main.micro_batch,
                   .schedule_state = session_.batches.save()},
                  session_.snapshot_metadata, graph_, engine_.executor(), ranks_);
    });
    last_snapshot_ = seconds_now();
  }

  UpdateReport next_update() {
    const double start = seconds_now();
    const Progress before = progress_;
    const Index scheduled = session_.batches.next_batch(before.step + 1);
    const Index first = before.position.number(data_.size());
    const Batch batch =
        batch_from(first, std::min(scheduled, data_.size() - before.position.sample));
    const Moment moment{.update = before.applied + 1,
                        .seed = run_.seed,
                        .learning_rate = pace_.learning_rate(before, scheduled)};
    const Totals totals = run_batch(batch, moment);
    progress_ = {before.step + 1, before.applied + (totals.counted > 0 ? 1 : 0),
                 data::Position::of(first + batch.samples, data_.size())};

    const UpdateReport update{.step = progress_.step,
                              .total_steps = pace_.last_step(progress_, scheduled),
                              .epoch = before.position.epoch,
                              .samples = batch.samples,
                              .loss = totals.mean_loss(),
                              .gradient_norm = totals.gradient_norm,
                              .learning_rate = moment.learning_rate,
                              .seconds = seconds_now() - start};
    session_.batches.observe(observation_of(update.step, batch, totals));
    if (!update.loss)
      listener_.notice(
          std::format("every target of update {} is ignored, so it changed nothing", update.step));
    return update;
  }

  Batch batch_from(Index first, Index samples) const {
    const Seat seat = ranks_.seat();
    const Index probe = session_.batches.probe_samples();
    return {samples, run_.accumulation.mean, probe,
            Portion{seat.dealt(first, samples),
                    seat.dealt(first, probe),
                    {static_cast<int>(seat.next_dealt(first) - first), seat.ranks}}};
  }

  Totals run_batch(const Batch& batch, const Moment& moment) {
    try {
      return engine_.run(feed_from(loader_), batch, moment);
    } catch (const ops::NonFiniteLoss& fault) {
      throw Error(std::format("{} at update {}; {}", fault.what(), progress_.step + 1,
                              progress_.step == 0
                                  ? "check the scale of the data and of the starting weights"
                                  : "try a lower optimizer.lr, or set optimizer.clip_norm"));
    }
  }

  const config::Run& run_;
  Session& session_;
  const Listener& listener_;
  Ranks& ranks_ = session_.ranks;
  const Fit& fit_ = *session_.fit;
  const Graph& graph_ = session_.training[0].graph;
  const data::Dataset& data_ = *session_.training_data;
  const Pace pace_{run_, data_.size()};
  const Storage storage_{run_, fit_.report};
  Engine engine_{session_.training, fit_.main, storage_.space()};
  std::optional<Engine> evaluator_;
  data::Loader loader_{data_, session_.training[0].format, loader_options(run_, session_)};
  Progress progress_{
      session_.start.step, session_.start.applied,
      data::Position::of(session_.start.position.number(data_.size()), data_.size())};
  double last_snapshot_ = seconds_now();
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

TrainReport train_run(const config::Run& run, Ranks& ranks, TrainOptions options,
                      const Listener& listener) {
  const config::Run nowhere;
  Output output(ranks.leads() ? run : nowhere, ranks.leads() ? options : TrainOptions{}, listener);
  Session session(run, ranks, common_snapshot(ranks, output.take_snapshot()), listener);
  if (!run.output.dir) listener.notice("the config has no output.dir, so nothing will be written");
  if (options.resume && session.start.step == 0)
    listener.notice("there is no snapshot to resume from, so the run starts from the beginning");
  listener.planned(session.fit->report);
  return Loop(run, session, listener).run(output);
}

}  // namespace snug
