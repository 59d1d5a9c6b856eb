module;
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

export module snug.programs:engine;

import snug.config;
import snug.executor;
import snug.loader;
import snug.ranks;
import snug.report;
import :program;

export namespace snug {

/// One plan, verified for a program at each of its lengths.
struct PlannedProgram {
  Index micro_batch;
  std::vector<VerifiedPlan> plans;
};

/// Sums over some samples.
struct Totals {
  double loss = 0;
  double hits = 0;
  Index counted = 0;  ///< the targets that are not ignored
  /// Of the mean gradient, before clipping, where clipping or a probe measures it.
  std::optional<double> gradient_norm;
  Index probe_counted = 0;
  std::optional<double> probe_gradient_norm;

  /// Makes the loss, the hits and the count those of all ranks.
  void add_up(Ranks& ranks);
  std::optional<double> mean_loss() const {
    return counted > 0 ? std::optional(loss / static_cast<double>(counted)) : std::nullopt;
  }
};

/// What one rank has of a batch.
struct Portion {
  Index samples = 0;
  Index probe = 0;
  RankInfo turn;  ///< in the dealing of the samples
};

struct Batch {
  Index samples;
  bool mean = true;  ///< divides the gradients by the counted targets of the whole batch
  /// Measures the gradient of this many leading samples too. The plan must keep gradients between
  /// micro-batches.
  Index probe = 0;
  std::optional<Portion> own;  ///< with several ranks
};

/// Throws InputError if no target counts.
Evaluation evaluation_of(const config::Run& run, const Totals& totals, Index samples);

/// Is told how many samples are done, before each micro-batch. It may throw Cancelled.
using Tick = std::function<void(Index done)>;

/// Where a batch's samples come from.
struct Feed {
  /// Puts a micro-batch where the executor has the program's inputs and target.
  std::function<void(const Program&, const Executor&, const StepContext&)> fill;
  /// The greatest length among the next samples, if lengths vary.
  std::function<std::optional<Index>(Index samples)> longest = [](Index) { return std::nullopt; };
  Tick tick;
};

/// The loader must outlive it.
Feed feed_from(data::Loader& loader, Tick tick = {});

/// Runs batches through a program, a micro-batch at a time, each at the shortest length that holds
/// it.
class Engine {
 public:
  /// `programs` and the space must outlive this.
  Engine(std::span<const Program> programs, const PlannedProgram& planned, Space space);
  Engine(const Engine&) = delete;

  /// Any of them finds the persistent tensors.
  Executor& executor() { return executors_.front(); }
  const Executor& executor() const { return executors_.front(); }
  /// Of the latest micro-batch.
  const Counters& counters() const { return executors_[latest_].counters(); }

  /// Whether `run` threw where it may have begun the update.
  bool was_updating() const { return is_updating_; }

  void time_with(const OpTimer& timer) {
    for (Executor& each : executors_) each.time_with(timer);
  }

  /// Takes a batch from `feed`, and ends with the update if the program has one. `context` gives
  /// the update's number, seed and learning rate. If no target counts, nothing changes. With
  /// several ranks, the totals are those of all.
  Totals run(const Feed& feed, const Batch& batch, StepContext context = {});
  /// For a program with no target: gives `take` the outputs of each of the `whole`'s samples.
  void predict(const Feed& feed, const StepContext& whole,
               const std::function<void(Index sample, const TensorView&)>& take);

 private:
  /// Returns the program that holds the next micro-batch, which it has filled.
  std::size_t fill(const Feed& feed, const StepContext& context) const;
  void run_micro_batch(const Feed& feed, const Batch& batch, StepContext context, Totals& totals);
  void measure_probe(Totals& totals);
  void finish_with_others(const Batch& batch, StepContext context, Totals& totals);
  double mean_gradient_norm(Index counted) const;
  Ranks* ranks() const { return programs_[0].reducer ? &programs_[0].reducer->ranks() : nullptr; }

  std::span<const Program> programs_;
  std::vector<Executor> executors_;
  std::size_t latest_ = 0;
  bool has_sums_ = false;     ///< the gradients hold terms of this batch
  bool is_updating_ = false;  ///< this batch's last micro-batch has begun
  Arena scratch_;
};

}  // namespace snug
