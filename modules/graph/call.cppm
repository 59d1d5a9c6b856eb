// What a kernel is given.
module;
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

export module snug.graph:call;

import snug.core;

export namespace snug {

/// What changes from one run of a program to the next.
struct StepContext {
  Index samples = 1;       ///< in this micro-batch
  Index first_sample = 0;  ///< the samples of this batch that came before it, on this rank
  Index text_length = 0;   ///< in generation, of all the text that these samples are part of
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
  /// Of sequences that are shorter than the graph's: the first axis of each per-sample tensor.
  std::optional<Index> length;
  /// For samples that were sorted: how much later in this rank's batch each one was before.
  std::span<const Index> shifts;
  std::span<const Index> lengths;  ///< of each sequence without its padding, where that is known

  /// Without its padding, for sequences that are padded to `padded`.
  Index length_of(Index sample, Index padded) const {
    return lengths.empty() ? padded : lengths[sample];
  }
  /// The place of its first sample in the batch of all ranks.
  Index first_place() const { return first_sample * rank_info.ranks + rank_info.rank; }
  /// The random bits of one op in this update.
  RandomKey key_for(RandomKey op) const { return op.fork(seed).fork(update); }
};

/// Says that a tensor is some rows of a larger one.
struct Tile {
  Index first_row = 0;
  Index whole_rows = 0;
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
  /// Demand::packed_weight bytes that last until the op's next run, if the budget has them to
  /// spare.
  std::byte* packed_weight = nullptr;
  bool is_packed = false;  ///< an earlier run filled them, and the weight is still the same
  /// Which rows it has of its weights, if it takes them in tiles; see OpTraits::weight_tiles.
  std::optional<Tile> tile;

  const float* in(std::size_t index) const { return inputs[index].floats(); }
  float* out(std::size_t index = 0) const { return outputs[index].floats(); }
  /// Whether the output already holds part of a gradient, to which the kernel must add.
  bool adds(std::size_t index) const { return (adding >> index & 1) != 0; }
};

}  // namespace snug
