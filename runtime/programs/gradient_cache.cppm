// A loss that compares the embeddings of a whole batch, and its exact gradient from micro-batches,
// as in GradCache (Gao et al., 2021). A first pass embeds all texts and keeps no activations. The
// loss then gives each vector's gradient, which a second pass takes to the weights. Both passes
// draw the same dropout masks.
export module snug.programs:gradient_cache;

import snug.graph;
import :engine;
import :program;

export namespace snug {

// `embedding` runs an embedding_program. The totals count rows, and a hit is an anchor that chose
// its positive.

Totals train_contrastive(Engine& embedding, Engine& training, const Feed& feed, const Batch& batch,
                         const StepContext& context);
/// Any number of rows, in the fewest even batches of up to `batch`.
Totals evaluate_contrastive(Engine& embedding, const Feed& feed, Index rows, Index batch);

/// What either allocates for a batch of so many rows.
Bytes gradient_cache_bytes(const Program& embedding, Index rows);

}  // namespace snug
