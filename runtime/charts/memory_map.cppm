module;
#include <array>
#include <string_view>
#include <vector>

export module snug.charts:memory_map;

export import snug.core;
import snug.schedule;

export namespace snug {

/// What lies where in the arena, over one micro-batch and the update. Its names point into the
/// problem.
struct MemoryMap {
  /// In use over the steps [lower, upper): from its write, or the start of its load, to its last
  /// read, or the end of its store.
  struct Block {
    std::string_view name;
    TensorKind kind;
    Bytes address;
    Bytes bytes;
    Index lower;
    Index upper;
  };

  struct Step {
    const Problem::Op* op;
    bool recomputed;
  };

  /// The bytes of one layer that do not simply stay in the arena.
  struct Layer {
    Bytes recomputed = 0;
    Bytes offloaded_activations = 0;
    Bytes offloaded_weights = 0;  ///< with their gradients and optimizer state
  };

  using ByKind = std::array<Bytes, tensor_kind_count>;

  /// The plan must be valid. `thread_scratch` is the last bytes of the `arena`.
  MemoryMap(const Problem& problem, const Plan& plan, Bytes arena, Bytes thread_scratch);

  /// For each step.
  std::vector<ByKind> live_bytes() const;

  std::vector<Step> steps;
  std::vector<Block> blocks;
  std::vector<Layer> layers;
};

}  // namespace snug
