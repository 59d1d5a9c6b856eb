module;
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

export module snug.embed:trainer;

import snug.accumulate;
import snug.report;
import snug.sampling;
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

  bool read_data = false;  ///< opens the JSON's `data`, for `step()` and `evaluate()`
};

/// What the machine and every enclosing cgroup leave.
Bytes memory_left();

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

struct WeightInfo {
  std::string name;
  Shape shape;
  bool trained = false;
};

/// What a line of a JSONL file would hold: a text, or a prompt and the completion to learn. A
/// plain prompt goes through the model's chat template, unless `data.chat` is false.
struct TextRow {
  TextRow(const char* text) : completion(text) {}
  TextRow(std::string text) : completion(std::move(text)) {}
  TextRow(std::string given, std::string wanted)
      : prompt(std::move(given)), completion(std::move(wanted)) {}

  std::optional<std::string> prompt;
  std::string completion;
};

/// The same for strings that stay yours.
struct TextView {
  std::optional<std::string_view> prompt;
  std::string_view completion;
};
/// Gives the row of that index, as often as it is asked. The strings must last until its next call.
using RowSource = std::function<TextView(Index)>;

struct Generation {
  std::vector<std::int32_t> ids;  ///< the new tokens, without an end token
  std::string text;               ///< theirs, in UTF-8
  bool ended = false;             ///< at an end token
};

/// Gets each new token, and the whole characters that it completes. False stops the text there.
using TokenCallback = std::function<bool(std::int32_t id, std::string_view text)>;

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
  StepResult step(const std::vector<TextRow>& rows);
  StepResult step(Index count, const RowSource& rows);
  /// With `read_data`: from the next batch of the run's data.
  StepResult step();
  /// Whether it has done the run's `train.steps`, or its `train.epochs` of that data.
  bool finished() const;
  /// The samples that the accumulation schedule asks of the next step.
  Index next_batch();

  // These take any number of samples, with dropout off and batch norm fixed.
  Evaluation evaluate(const Inputs& inputs, const Samples& targets);
  Evaluation evaluate(const std::vector<TextRow>& rows);
  Evaluation evaluate(Index count, const RowSource& rows);
  /// With `read_data`: on the run's validation data.
  Evaluation evaluate();
  OwnedArray predict(const Inputs& inputs);
  /// Into the start of the host's memory, row-major.
  void predict(const Inputs& inputs, std::span<float> outputs);
  Shape output_shape() const;  ///< of one sample

  /// These use the tokenizer of a transformer's folder.
  std::vector<std::int32_t> encode(std::string_view text) const;
  std::string decode(std::span<const std::int32_t> ids) const;
  /// Continues a text. It plans anew if it has no room for that much context yet.
  Generation generate(std::string_view text, const GenerateOptions& options = {},
                      const TokenCallback& on_token = {});
  /// Plans anew for just that much room, for a prompt and its new tokens together.
  void reserve_context(Index tokens);

  /// With `own_loss`. The outputs may be written over, and last until the next `forward`.
  DenseArray<float> forward(const Inputs& inputs);
  /// Replaces the gradients of the weights and the inputs, from those of the outputs.
  void backward(const Samples& output_gradient);
  DenseArray<float> input_gradient(std::size_t input = 0) const;
  /// Applies the optimizer to what `backward` left, as the host may have changed it.
  void update();

  /// With running statistics, in the order of the layers.
  const std::vector<WeightInfo>& weight_list() const;
  /// Copies in float32, wherever a weight is and however it is stored.
  OwnedArray read_weight(std::string_view name) const;
  void read_weight(std::string_view name, std::span<float> values) const;
  void write_weight(std::string_view name, std::span<const float> values);

  /// Views, which need every weight in the arena as float32. The first may plan anew for that.
  /// A quantised weight stays as it is, and its view has no elements.
  const std::vector<Weight>& weights() const;
  DenseArray<float> weight(std::string_view name) const;
  /// Of the latest batch, before clipping.
  DenseArray<float> gradient(std::string_view name) const;

  /// A snapshot: all that is needed to go on exactly, but for a LoRA base that `model.path` has.
  void save(const std::filesystem::path& file) const;
  /// The weights alone, as safetensors under PyTorch's names.
  void save_weights(const std::filesystem::path& file) const;
  /// A folder as the command's output has it, with any adapter merged in.
  void save_model(const std::filesystem::path& folder) const;
  /// A LoRA adapter alone, as PEFT loads it.
  void save_adapter(const std::filesystem::path& folder) const;
  /// Either kind of file. Weights alone start the optimizer afresh.
  void load(const std::filesystem::path& file);
  /// The weights alone, even from a snapshot.
  void load_weights(const std::filesystem::path& file);

  /// Plans anew, and hands memory back to the system. If it throws BudgetError, the old plan stays.
  void set_budget(Bytes budget);
  const PlanReport& plan() const;
  const TrainerStatistics& statistics() const;
  /// The first hundred, such as of keys of the JSON that it does not use. `log` gets all.
  const std::vector<std::string>& warnings() const;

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
