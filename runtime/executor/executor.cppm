// Replaying a verified plan over one arena.
module;
#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

export module snug.executor;

export import snug.graph;
export import snug.verify;
export import snug.schedule;
export import :packed_weights;
export import :tiled_kernel;
export import :transfer_queue;

export namespace snug {

/// One run of an op, on the clock of `seconds_now`.
struct TimedOp {
  std::string_view name;
  Phase phase;
  bool recomputed;
  double start;
  double end;
};
using OpTimer = std::function<void(const TimedOp&)>;

/// One micro-batch's run through one segment of a plan; see Offloading::segment_starts.
struct SegmentRun {
  std::size_t segment = 0;
  Index micro_batch = 0;  ///< in its sweep
  bool is_last = true;    ///< of that sweep
};

/// Binds every kernel and address once, so that a run allocates nothing and looks nothing up.
class Executor {
 public:
  /// A bound on what it holds, averaged over the steps of a plan.
  static constexpr Bytes bytes_per_step = 384;

  /// The plan is for `graph` lowered at `micro_batch`. The graph and the space must outlive this.
  /// The threads' scratch takes the end of the arena, beyond the plan's own bytes.
  Executor(const Graph& graph, Index micro_batch, const VerifiedPlan& plan, Space space);

  Index micro_batch() const { return micro_batch_; }

  /// Where an input is to be put, a result will be found, or a tensor with a home lives.
  TensorView view(TensorId id, Index samples = 1) const { return view(id, {.samples = samples}); }
  TensorView view(TensorId id, const StepContext& context) const;

  /// `values` is flat, and starts at element `first`.
  using Piece = std::function<void(Index first, const TensorView& values)>;

  /// Any persistent tensor, between runs. One in the arena comes as one piece. One in the tier
  /// comes in pieces of `staged_elements` and a rest, which overwrite the results of the last run
  /// and each other, so these calls cannot be nested.
  void read(TensorId id, const Piece& take) const;
  void write(TensorId id, const Piece& fill) const;
  /// Reads each piece, and writes it back.
  void modify(TensorId id, const Piece& change) const;

  /// Such a tensor has no copy. What is written to it is dropped, so it must be what the source
  /// has.
  bool reads_from_source(TensorId id) const {
    return graph_->tensors()[id].source && transfers_.in_tier(id);
  }

  /// The most micro-batches that go through a segment before the next one begins.
  Index sweep() const { return transfers_.offloading().sweep; }
  std::size_t segments() const { return segments_.size(); }
  /// The last segment that writes a result, which lasts only until the next run.
  std::size_t segment_writing(TensorId result) const;
  bool has_updates(std::size_t segment) const;

  /// Inputs are put in place before each run of the first segment.
  void run(const StepContext& context, SegmentRun part);
  /// All segments, for a sweep of one micro-batch.
  void run(const StepContext& context);
  /// Stops before the first step of `op`, from where `resume` goes on. The plan has one segment.
  void run_until(const StepContext& context, OpId op);
  void resume(const StepContext& context);
  /// The update ops alone, on gradients that the plan keeps. It must offload nothing.
  void update(const StepContext& context);

  /// Those ops keep their weights packed, in memory outside the arena. While any does, only `write`
  /// and the update may change a weight.
  void keep_packed(std::span<const OpId> ops) { packed_ = PackedWeights(*graph_, ops); }

  /// Has `observer` called with the index of each step, after it runs.
  void observe(std::function<void(std::size_t)> observer) { observer_ = std::move(observer); }
  /// An empty one times nothing.
  void time_with(OpTimer timer) { timer_ = std::move(timer); }

  /// Of the latest run.
  const Counters& counters() const { return counters_; }

 private:
  struct Step {
    BoundNode kernel;
    std::size_t first_address;  ///< of its inputs, and then its outputs
    std::span<std::byte> scratch;
    OpId op;
    std::uint32_t later_terms = 0;  ///< a bit per output that adds to a gradient begun in this run
    std::uint32_t first_terms = 0;  ///< and per output that begins one
    bool forward_effect = false;
    bool is_repeat = false;
    std::unique_ptr<TiledKernel> tiled;  ///< null for most
  };

  struct Usage {
    std::int32_t copies = 0;
    bool read = false;  ///< its latest copy
    bool checkpoint = false;
  };

  Step bind(const VerifiedPlan& plan, std::size_t index, std::span<std::byte> arena);
  void visit(TensorId id, bool loads, bool stores, const Piece& piece) const;
  void start(const StepContext& context, SegmentRun part);
  void advance(const StepContext& context);
  void run_step(std::size_t index, const StepContext& context);
  void count(const Step& step);

  const Graph* graph_;
  Index micro_batch_;
  Index length_;  ///< the first axis that all sequences share, or else 0
  mutable TransferQueue transfers_;
  std::vector<Segment> segments_;
  SegmentRun part_;
  std::span<std::byte> thread_scratch_;
  std::size_t next_ = 0;
  std::vector<std::byte*> addresses_;
  std::vector<TensorView> views_;  ///< of the step that is running
  std::vector<Step> steps_;
  Table<TensorId, std::byte*> final_address_;
  Table<TensorId, Usage> usage_;
  mutable PackedWeights packed_;
  bool has_updated_ = false;  ///< since the latest run began
  Counters counters_;
  std::function<void(std::size_t)> observer_;
  OpTimer timer_;
};

/// A power of two, so that each piece is aligned in the tier whatever the size of a block.
constexpr Index staged_elements(DType dtype) {
  const auto blocks = static_cast<std::uint64_t>(staging_bytes / size_of(dtype));
  return static_cast<Index>(std::bit_floor(blocks)) * traits_of(dtype).block_length;
}

/// Cuts a tensor in the arena as one in the tier is cut. A sum then has one order under every plan,
/// and ranks with different plans exchange the same pieces.
template <class Visit>
auto in_even_pieces(Visit visit) {
  return [visit](Index first, const TensorView& values) {
    const Index most = staged_elements(values.dtype);
    for (Index at = 0; at < values.elements(); at += most)
      visit(first + at, values.part(at, std::min(most, values.elements() - at)));
  };
}

/// On a clock that never goes back.
double seconds_now();

/// The seconds that each op takes on a micro-batch of `samples`, run alone on zeros. It needs
/// `timing_bytes` of memory.
Table<OpId, double> time_ops(const Graph& graph, Index samples);
Bytes timing_bytes(const Graph& graph, Index samples);

}  // namespace snug
