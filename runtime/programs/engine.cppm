module;
#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

export module snug.programs:engine;

import snug.config;
import snug.executor;
import snug.loader;
import snug.ranks;
import snug.report;
import :program;

export namespace snug {

struct PlannedProgram {
  Index micro_batch;
  VerifiedPlan plan;
  bool may_split = true;  ///< false if gradients do not last from one micro-batch to the next
  std::vector<OpId> packed_ops;  ///< see Executor::keep_packed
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
  Index positions = 0;  ///< that were computed, of samples whose lengths vary
  Index padding = 0;    ///< those of them that no sample fills

  /// Makes the sums those of all ranks.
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
  std::optional<Portion> own;    ///< with several ranks
  std::optional<Index> counted;  ///< the targets of the whole batch, if the program's are not those
};

/// Throws InputError if no target counts.
Evaluation evaluation_of(const config::Run& run, const Totals& totals, Index samples);

/// Is told how many samples are done, before each micro-batch, and in layer-major order before each
/// of its segments until the update begins. It may throw
/// Cancelled.
using Tick = std::function<void(Index done)>;

/// Where a batch's samples come from.
struct Feed {
  /// Puts a micro-batch where the executor has the program's inputs and target.
  std::function<void(const Program&, const Executor&, const StepContext&)> fill;
  /// Chooses each micro-batch before it is filled; see data::Loader::next.
  std::function<data::MicroBatch(Index left, Index most, bool may_split)> next =
      [](Index left, Index most, bool) { return data::MicroBatch{std::min(left, most)}; };
  Tick tick;
  /// In place of the first two, for a contrastive loss: puts the next row, [1, texts, length],
  /// there.
  std::function<void(const TensorView&)> take_row;
};

/// The loader must outlive it.
Feed feed_from(data::Loader& loader, Tick tick = {});

/// Runs batches through a program, a micro-batch at a time, each at the length of its longest
/// sample.
class Engine {
 public:
  /// `program` and the space must outlive this.
  Engine(const Program& program, const PlannedProgram& planned, Space space);
  Engine(const Engine&) = delete;

  const Program& program() const { return program_; }
  Executor& executor() { return executor_; }
  const Executor& executor() const { return executor_; }
  /// Of the latest micro-batch.
  const Counters& counters() const { return executor_.counters(); }

  /// Whether `run` threw where it may have begun the update.
  bool was_updating() const { return is_updating_; }

  void time_with(const OpTimer& timer) { executor_.time_with(timer); }

  /// Takes a batch from `feed`, and ends with the update if the program has one. `context` gives
  /// the update's number, seed and learning rate. If no target counts, nothing changes. With
  /// several ranks, the totals are those of all.
  Totals run(const Feed& feed, const Batch& batch, StepContext context = {});
  /// For a program with no target: gives `take` the outputs of each of the `whole`'s samples, in
  /// the feed's order. It counts only positions.
  Totals predict(const Feed& feed, const StepContext& whole,
                 const std::function<void(Index sample, const TensorView&)>& take);

 private:
  /// Fills the next micro-batch of the samples up to `end`, and describes it in `context`.
  void fill(const Feed& feed, StepContext& context, Index end, Totals& totals);
  /// For arrays of tokens, which tell their lengths only by their padding.
  void find_lengths(StepContext& context);
  void run_micro_batch(const Batch& batch, StepContext context, bool ends_sweep, Totals& totals);
  void run_segment(const StepContext& context, SegmentRun part, Totals& totals);
  /// Keeps a micro-batch for the later segments of its sweep.
  void remember(StepContext context);
  /// The samples' worth of work that is done when that one begins that segment.
  Index progress_at(std::size_t segment, Index sample) const;
  void finish_sweep(const Feed& feed, Totals& totals);
  void measure_probe(Totals& totals);
  void finish_with_others(const Batch& batch, StepContext context, Totals& totals);
  double mean_gradient_norm(Index counted) const;
  Ranks* ranks() const { return program_.reducer ? &program_.reducer->ranks() : nullptr; }

  const Program& program_;
  Executor executor_;
  bool may_split_;
  bool has_sums_ = false;     ///< the gradients hold terms of this batch
  bool is_updating_ = false;  ///< this batch's update may have begun
  std::size_t scoring_segment_;
  std::vector<StepContext> sweep_;  ///< the micro-batches that have been through the first segment
  std::vector<Index> sweep_lists_;  ///< which their spans refer to
  std::vector<Index> lengths_;
  Arena scratch_;
};

}  // namespace snug
