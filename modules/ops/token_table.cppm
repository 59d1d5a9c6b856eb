// The gradient of a table that is both an embedding and a head. One op adds both terms, the head's
// and then the embedding's for one sample after another, so that micro-batches change no bit.
module;
#include <optional>
#include <span>

module snug.ops:token_table;

import :common;

namespace snug::ops {

/// An embedding's term of the gradient of a tile.
struct TokenTerm {
  TableTile tile;
  Index padding;  ///< the row that gets none

  bool takes(Index token) const { return tile.holds(token) && token != padding; }
};

/// Writes the first output, or adds to it: `dlogits`, transposed, times `x`. If there is a `tied`
/// term, then `embedded` starts with the gradient of the embedding's output, and its tokens.
void add_head_terms(const Call& call, const Matrix& dlogits, const TensorView& x,
                    const std::optional<TokenTerm>& tied, std::span<const TensorView> embedded,
                    kernels::Scratch scratch);

/// Whether an embedding reads it.
bool is_token_table(const Graph& graph, TensorId weight);

/// For Backward::emit_late, on the gradient of the logits and on x.
Op head_gradient();

/// The op of a loss in tiles that waits for the embedding, with the `term` of that.
Op tied_tile_gradient(const Op& waiting, TokenTerm term);

}  // namespace snug::ops
