module;
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

export module snug.trainer:core;

import snug.budget;
import snug.config;
import snug.executor;
import snug.loader;
import snug.plugins;
import snug.programs;
import snug.ranks;
import snug.report;
import snug.snapshots;
import snug.weights;
import :schedule;
import :storage;

export namespace snug {

/// What a trainer can be asked to do. Each has a program of its own, over the same weights. Embed
/// is the first pass of an embedding model's training.
enum class Task : std::uint8_t { Train, Evaluate, Predict, Generate, Embed };

struct TrainerSetup {
  /// Any further task runs in the arena that is planned for this one.
  Task task = Task::Train;
  Shape input;  ///< of one sample, at its longest; for generation, of the longest text
  std::optional<std::filesystem::path> weights;  ///< none takes them from the seed
  Contents contents = Contents::Weights;
  Notice notice;
  std::optional<Network> network;  ///< in place of the run's model
  /// In place of the run's loss; see ops::handover.
  std::function<void(const Call&)> deliver_outputs;
  std::function<void(const Call&)> receive_gradient;
  bool has_optimizer = true;
  bool keeps_gradients = false;  ///< after each batch
  bool keeps_narrow = true;      ///< frozen matrices stay BF16, if their file has them so
};

/// What a new plan changes, once a trainer has started.
struct PlanChange {
  std::optional<Bytes> budget;  ///< without one, it plans as for an earlier micro-batch
  std::optional<Task> task;     ///< to add, or to give another input
  Shape input;
  bool widens = false;       ///< every weight to float32
  bool detaches = false;     ///< the frozen weights from their files, so that they can change
  bool is_optional = false;  ///< it is refused if it needs another micro-batch
};

/// Owns a model's programs, their plan, the arena and the update. It is given its batches and its
/// budget, and knows nothing of files of data, signals or terminals.
///
/// A client makes one, adds tasks, sets the terms, and calls `plan` and then `start`. With several
/// ranks, all of them construct, plan, start, load and step together.
class TrainerCore {
 public:
  /// Checks the weights' names and shapes, and reads none yet. `run` and `ranks` must outlive this.
  TrainerCore(const config::Run& run, Ranks& ranks, TrainerSetup setup);
  TrainerCore(const TrainerCore&) = delete;

  // Planning, in plans.cpp. Each throws BudgetError if nothing fits, and then changes nothing.

  BudgetTerms terms;
  /// Those of an epoch, or of the one pass that another task makes. None if batches just come.
  std::optional<Index> samples;
  bool mixes_lengths = false;    ///< the training samples do; see data::are_mixed
  bool refusal_is_final = true;  ///< so it lists the smaller runs

  void add(Task task, const Shape& input);
  /// It allocates nothing. It keeps an `earlier` micro-batch that fits, if the result depends on
  /// it.
  void plan(std::optional<Index> earlier = {});
  /// The plan for that micro-batch, or else for the run's.
  Fit fit(std::optional<Index> micro_batch) const;
  /// Allocates the arena, and reads the weights into it.
  void start();
  /// For a trainer whose terms have a share of a host. It keeps all that it has learned.
  void replan(const PlanChange& change);

  /// Adds what would fit in less, at the price of other results. It plans for each, so the memory
  /// that this leaves behind is in no budget: call it only if the trainer will not start.
  PlanReport with_smaller_runs(PlanReport plan, std::optional<Bytes> minimum = {}) const;

  // Running, in core.cpp.

  /// The samples that the accumulation schedule asks of the next update.
  Index scheduled_batch();
  /// The batch of up to `wanted` samples that starts at a position in the epochs.
  Batch batch_at(data::Position position, Index wanted) const;
  /// One update, from the `own` samples of each rank, or else from the next batch of the epoch.
  UpdateReport step(const Feed& feed, std::optional<Index> own = {});
  /// With a loss of the client's own, these two take the place of `step`.
  void count_backward_pass(Index own);
  void apply_optimizer();
  /// Trains on a batch, with no regard for the run's progress.
  Totals train(const Feed& feed, const Batch& batch, const StepContext& context);
  /// Scores so many samples on this rank.
  Totals evaluate(const Feed& feed, Index count);
  /// Runs a task's program, with no regard for the run's progress.
  Engine& engine(Task task) { return *engines_[index(task)]; }

  // Weights, in state.cpp.

  /// Until it starts.
  StartingWeights& starting_weights() { return *starting_; }
  /// Checks all of a file, so that a bad one is found before `load` changes anything.
  StartingWeights open(const std::filesystem::path& file, Contents contents) const;
  /// What must change before it can hold those, if anything.
  std::optional<PlanChange> change_to_hold(const StartingWeights& weights) const;
  /// Goes on from an earlier update, with its accumulation schedule.
  void resume(const Progress& progress, BatchSchedule schedule);
  /// The same with other weights that it can hold, once it has started.
  void load(StartingWeights weights, const Progress& progress, BatchSchedule schedule);
  /// How the weights' data was prepared, which is saved with them. A squared error is scored in the
  /// targets' own units if it `restores_units`.
  void set_origin(const Provenance& origin, bool restores_units = true);
  /// Rank 0 calls `save`, which may call `write_snapshot`, while the others send it their state.
  void on_first_rank(const std::function<void()>& save) const;
  /// What it has read from its base's folder, and does not train. Null unless it has LoRA.
  const FrozenBase* base() const { return base_ ? &*base_ : nullptr; }
  /// Whether the files that it quantised weights from still have them, so that they can be saved.
  bool has_originals() const { return model_.originals.are_unchanged(); }
  /// The snapshot leaves out the weights of `base`, if that is not null.
  void write_snapshot(const std::filesystem::path& file, const config::Settings& settings,
                      const FrozenBase* base, const Validations& validations = {}) const;
  /// Takes the weights of one of its own snapshots, on this rank alone, in order to save them. It
  /// cannot train on from there.
  void revert_to(const std::filesystem::path& snapshot);
  /// The weights, and for a transformer all else that Transformers and PEFT load.
  void save_model(const std::filesystem::path& folder, const BaseFiles& base) const;

  const config::Run& run() const { return run_; }
  Ranks& ranks() const { return ranks_; }
  const Catalog& catalog() const { return catalog_; }
  const BatchSchedule& batches() const { return *batches_; }
  bool has(Task task) const { return model_.inputs[index(task)].has_value(); }
  const Shape& input(Task task) const { return *model_.inputs[index(task)]; }
  const Program& program(Task task) const { return *model_.programs[index(task)]; }
  const Graph& graph() const { return program(setup_.task).graph; }
  /// It finds every weight.
  const Executor& executor() const { return engines_[index(setup_.task)]->executor(); }
  bool is_narrow() const { return !model_.narrow.empty(); }
  const PlanReport& report() const { return fit_.report; }
  const Progress& progress() const { return progress_; }
  const data::Metadata& origin() const { return origin_; }
  TrainingSchedule schedule() const { return {run_, samples.value_or(INT32_MAX)}; }

 private:
  static constexpr std::size_t task_count = 5;
  static std::size_t index(Task task) { return static_cast<std::size_t>(task); }

  /// A copy is cheap, and is what a refused change goes back to.
  struct Model {
    std::array<std::optional<Shape>, task_count> inputs;
    std::array<std::shared_ptr<Program>, task_count> programs;
    std::set<std::string> narrow;  ///< the weights that are held in BF16
    FrozenFiles files;             ///< with offload
    FrozenFiles originals;         ///< of the quantised weights
    bool keeps_logits = false;
  };

  Program program_for(Task task, const Shape& input) const;
  void build(Task task);
  void add_first_pass();
  void settle_weights(Graph& graph) const;
  void rebuild();
  void apply_target_factors() const;
  std::vector<Task> further_tasks() const;
  FitRequest request_for(std::optional<Index> micro_batch) const;
  void count_texts(FitRequest& request) const;
  Fit fit_for(const FitRequest& request) const;
  /// Whether another micro-batch may give other bits than this one.
  bool depends_on(Index micro_batch) const;
  Fit fit_like(std::optional<Index> earlier) const;
  Fit fastest_fit(std::optional<Index> earlier, bool must_keep_it);
  void keep_logits(bool keeps);
  /// With the tasks and the terms of another trainer.
  Bytes least_budget_like(const TrainerCore& original);
  void bind();
  void require_same_start();
  Batch batch_of(Index own) const;
  void count(const Batch& batch, const Totals& totals);

  const config::Run& run_;
  Ranks& ranks_;
  TrainerSetup setup_;
  Catalog catalog_;
  std::optional<BatchSchedule> batches_;
  Cpu cpu_;
  bool shards_ = run_.memory.shard.value_or(false);
  Model model_;
  std::optional<StartingWeights> starting_;
  std::optional<FrozenBase> base_;
  data::Metadata origin_;
  std::vector<float> target_factors_;

  Fit fit_;
  mutable std::set<std::string> said_;  ///< a second plan would repeat the notices of the first
  std::vector<OpId> packed_ops_;
  std::optional<Storage> storage_;
  std::array<std::optional<Engine>, task_count> engines_;

  Progress progress_;
  std::optional<Index> scheduled_;  ///< the schedule is asked once for each update
  Index latest_scheduled_ = 0;
  std::vector<std::byte> schedule_state_;  ///< as of the last whole update
  bool ranks_differ_ = false;              ///< they loaded different weights
};

}  // namespace snug
