module;
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

export module snug.graph:op;

import snug.core;

export namespace snug {

struct TensorType {
  Shape shape;
  DType dtype = DType::F32;
  bool per_sample = true;  ///< has one more axis in front, as long as the micro-batch

  Shape shape_for(Index samples) const { return per_sample ? shape.with_front(samples) : shape; }
  Bytes bytes_for(Index samples) const {
    return checked_multiply(shape_for(samples).elements(), size_of(dtype));
  }
  bool operator==(const TensorType&) const = default;
};

/// What changes from one run of a program to the next.
struct StepContext {
  Index samples = 1;       ///< in this micro-batch
  Index first_sample = 0;  ///< the samples of this batch that came before it, on this rank
  Index update = 1;
  bool accumulates = false;      ///< an earlier micro-batch left gradients to add to
  bool updates = true;           ///< the batch ends here, so the update ops run
  bool keeps_gradients = false;  ///< they are read even after the update
  bool replays = false;          ///< these samples went forward before, and had their side effects
  bool idle = false;             ///< this rank has no samples left, so only the update ops compute
  RankInfo rank_info;            ///< its turn in the dealing of this batch's samples
  std::uint64_t seed = 0;
  double learning_rate = 0;
  double gradient_scale = 1;  ///< gradients are sums; this turns them into the loss's

  /// The place of its first sample in the batch of all ranks.
  Index first_place() const { return first_sample * rank_info.ranks + rank_info.rank; }
  /// The random bits of one op in this update.
  RandomKey key_for(RandomKey op) const { return op.fork(seed).fork(update); }
};

/// One run of an op's kernel.
struct Call {
  const Cpu& cpu;
  const StepContext& context;
  std::span<const TensorView> inputs;
  std::span<const TensorView> outputs;
  std::span<std::byte> scratch;
  std::byte* thread_scratch = nullptr;  ///< one for each thread, side by side
  Bytes thread_scratch_bytes = 0;
  std::uint32_t adding = 0;  ///< a bit per output
  Epilogue epilogue;         ///< of the first output

  const float* in(std::size_t index) const { return inputs[index].floats(); }
  float* out(std::size_t index = 0) const { return outputs[index].floats(); }
  /// Whether the output already holds part of a gradient, to which the kernel must add.
  bool adds(std::size_t index) const { return (adding >> index & 1) != 0; }
};

/// What an op takes beyond its operands. None of it may grow as the micro-batch shrinks.
struct Demand {
  double flops = 0;
  Bytes scratch = 0;
  /// Scratch for each thread, in a place that is that thread's in every op. Other scratch moves
  /// through the arena, and so from one core's cache to another's.
  Bytes thread_scratch = 0;
  Bytes library = 0;  ///< what oneDNN or a custom layer holds for it, outside the arena
  /// For the cost model alone: what set-up adds, or a quicker method saves.
  double extra_flops = 0;
  Index pieces = 0;  ///< that the threads share, if the work cannot be cut any finer
};

class Backward;

/// The whole definition of an op.
struct Op {
  struct Output {
    TensorType type;
    TensorKind kind = TensorKind::Activation;
    /// The input of which this is the next version. Such an op runs exactly once.
    std::optional<TensorId> replaces;
    std::string name;  ///< by default, that of the op
  };

  std::string type;
  std::vector<TensorId> inputs;
  std::vector<Output> outputs;
  std::vector<InPlace> in_place;
  bool can_add = false;           ///< its kernel honours Call::adds
  bool mixes_samples = false;     ///< so a batch cannot be split without changing the result
  bool once = false;              ///< has a side effect that its outputs do not show
  bool can_fuse = false;          ///< its kernel honours Call::epilogue
  Pointwise pointwise = nullptr;  ///< all that it computes, of its one or two inputs
  Bytes code_bytes = 0;           ///< a bound on the code that a library generated for it
  std::function<Demand(Index samples)> demand;  ///< none for an op that only moves memory
  std::function<void(const Call&)> kernel;
  /// Emits the ops that carry the gradient of the first output back to the inputs.
  std::function<void(Backward&)> gradient;

  Demand demand_at(Index samples) const { return demand ? demand(samples) : Demand{}; }
};

/// What an op's gradient rule sees.
class Backward {
 public:
  virtual ~Backward() = default;

  virtual const Cpu& cpu() const = 0;
  virtual TensorId input(std::size_t index) const = 0;
  virtual TensorId output(std::size_t index) const = 0;
  /// The gradient of the first output. A loss has none, and must not ask.
  virtual TensorId upstream() const = 0;
  /// False for data, for frozen weights and for what depends on nothing else.
  virtual bool wants(std::size_t input) const = 0;

  /// Adds `op`, if any of `inputs` is wanted, with their gradients as its outputs.
  virtual void emit(const std::vector<std::size_t>& inputs, Op op) = 0;
  /// Likewise for one parameter, but the op waits for the next term of that gradient, or for the
  /// end of the backward pass. The gradient then lives briefly, and the op's inputs for long.
  virtual void emit_late(std::size_t input, Op op) = 0;
  /// Gives `input` a gradient that needs no computing.
  virtual void pass(std::size_t input, TensorId gradient) = 0;
};

}  // namespace snug
