module;
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

export module snug.embed:trainer;

import snug.accumulate;
import snug.report;
import snug.schedule;
import :arrays;
import :model;

export namespace snug {

struct TrainerOptions {
  // These three override the JSON's memory.budget, train.batch and checkpointing.strategy.
  std::optional<Bytes> budget;  ///< for all that the trainer adds to the process
  std::optional<Index> batch;   ///< the most samples of one update
  std::optional<std::string> strategy;

  /// The keys of a run file, as text or in a file. None is required.
  std::string json;
  std::filesystem::path file;

  bool keep_gradients = false;  ///< so that they can be read after a step
  bool own_loss = false;        ///< `forward` and `backward` take the place of `step`
  bool own_optimizer = false;   ///< the host updates the weights, and no optimizer state is kept
  /// The host's buffer, in place of an arena of the trainer's own. It must outlive the trainer.
  std::span<std::byte> arena;
  /// Points to an MPI_Comm, whose ranks then train as one; see docs/guide/distributed.md.
  const void* communicator = nullptr;
  /// The bytes that are still free, such as `memory_left`. The trainer asks before each update,
  /// and plans anew to stay inside them. Experimental.
  std::function<Bytes()> follow;

  std::function<void(const std::string&)> log;
  std::function<void(Index done, Index samples)> progress;  ///< after each micro-batch
  std::function<bool()> cancelled;                          ///< asked before each micro-batch
};

/// What the machine and every enclosing cgroup leave.
Bytes memory_left();

/// A call that `cancelled` stopped. It updated no weight.
class Cancelled : public Error {
 public:
  Cancelled() : Error("the call was cancelled") {}
};

struct StepResult {
  double loss = 0;    ///< the mean; NaN if nothing was counted
  Index counted = 0;  ///< the targets that are not ignored; with none, nothing changed
  double learning_rate = 0;
  std::optional<double> gradient_norm;  ///< where clipping or a schedule measures it
};

struct TrainerStatistics {
  Index steps = 0;  ///< batches that went backward; `load` restores it
  Index samples = 0;
  double seconds = 0;  ///< spent training
  Index plans = 1;
  Counters counters;  ///< as counted while the latest micro-batch ran
};

/// Its views are the arena itself, and are valid until the trainer plans anew or is destroyed.
struct Weight {
  std::string name;
  DenseArray<float> values;
  std::optional<DenseArray<float>> gradient;  ///< if it is trained, and gradients are kept
};

/// A model and its optimizer, inside a budget. Use each from one thread at a time. A wrong call
/// throws InputError, and changes nothing.
class Trainer {
 public:
  /// Throws BudgetError if the model cannot fit.
  explicit Trainer(const Model& model, const TrainerOptions& options = {});
  /// With the model in the options' JSON.
  explicit Trainer(const TrainerOptions& options);
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  /// One update, from at most a batch of samples.
  StepResult step(const Inputs& inputs, const Samples& targets);
  /// The samples that the accumulation schedule asks of the next step.
  Index next_batch();

  // These take any number of samples, with dropout off and batch norm fixed.
  Evaluation evaluate(const Inputs& inputs, const Samples& targets);
  OwnedArray predict(const Inputs& inputs);
  /// Into the start of the host's memory, row-major.
  void predict(const Inputs& inputs, std::span<float> outputs);
  Shape output_shape() const;  ///< of one sample

  /// With `own_loss`. The outputs may be written over, and last until the next `forward`.
  DenseArray<float> forward(const Inputs& inputs);
  /// Replaces the gradients of the weights and the inputs, from those of the outputs.
  void backward(const Samples& output_gradient);
  DenseArray<float> input_gradient(std::size_t input = 0) const;
  /// Applies the optimizer to what `backward` left, as the host may have changed it.
  void update();

  /// With running statistics, in the order of the layers.
  const std::vector<Weight>& weights() const;
  DenseArray<float> weight(std::string_view name) const;
  /// Of the latest batch, before clipping.
  DenseArray<float> gradient(std::string_view name) const;

  /// A snapshot: all that is needed to go on exactly.
  void save(const std::filesystem::path& file) const;
  /// The weights alone, as safetensors under PyTorch's names.
  void save_weights(const std::filesystem::path& file) const;
  /// Either kind of file. Weights alone start the optimizer afresh.
  void load(const std::filesystem::path& file);
  /// The weights alone, even from a snapshot.
  void load_weights(const std::filesystem::path& file);

  /// Plans anew, and hands memory back to the system. If it throws BudgetError, the old plan stays.
  void set_budget(Bytes budget);
  const PlanReport& plan() const;
  const TrainerStatistics& statistics() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The plan that a trainer would have, without its memory.
PlanReport estimate(const Model& model, const TrainerOptions& options);
PlanReport estimate(const TrainerOptions& options);

/// The largest micro-batch that fits the budget, which is often not the fastest. It plans several
/// times.
Index largest_micro_batch(const Model& model, const TrainerOptions& options);
Index largest_micro_batch(const TrainerOptions& options);

}  // namespace snug
