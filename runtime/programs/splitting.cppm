// How splitting a batch into micro-batches bears on what a graph computes.
module;
#include <optional>

export module snug.programs:splitting;

import snug.graph;

export namespace snug {

/// An op that would learn something else if the batch were split, if there is one.
std::optional<OpId> op_that_mixes_samples(const Graph& graph);

/// Whether each micro-batch rounds a gradient in its own way, as for a weight that several layers
/// share, or for a custom layer's.
bool rounds_by_micro_batch(const Graph& graph);

/// Otherwise, any multiple of this gives the bits of the whole batch. It is 1 unless bf16
/// instructions sum a weight's gradient over samples that are single vectors, and not pooled ones.
Index micro_batch_unit(const Graph& graph);

}  // namespace snug
