module;
#include <cstdint>
#include <span>
#include <vector>

export module snug.schedule:chain;

import snug.core;
import :problem;

export namespace snug {

/// One layer, as a strategy that treats the model as a chain sees it.
struct ChainLayer {
  double forward_cost = 0;
  double backward_cost = 0;
  double flops = 0;        ///< forward and backward
  Bytes output_bytes = 0;  ///< what later layers read going forward
  Bytes saved_bytes = 0;   ///< what else its forward pass leaves for its backward pass
};

std::vector<ChainLayer> chain_of(const Problem& problem);

/// One pass over one layer.
struct ChainAction {
  Phase pass;
  std::uint32_t layer;
};

/// Keeps the inputs of `layers`, and everything from the last of them on. The backward pass
/// recomputes the rest, each tensor at most once and when it is first needed.
/// Throws InputError for a layer that the problem lacks.
Schedule schedule_keeping(const Problem& problem, std::span<const std::uint32_t> layers);

/// Expands each action into its layer's ops, leaves out repeats that nothing reads, and ends with
/// the update. Throws InputError for a layer that the problem lacks.
Schedule schedule_from_chain(const Problem& problem, std::span<const ChainAction> actions);

}  // namespace snug
