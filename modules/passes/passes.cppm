// Rewrites of a graph, one file each. In float32, only quantising changes a bit of any result.
module;
#include <set>
#include <string>

export module snug.passes;

import snug.graph;

export namespace snug::passes {

/// Merges each pointwise op into the op that feeds it, if both are in one layer and nothing else
/// reads the value between them. It comes after the backward pass is added. Ids do not survive it:
/// it returns the new id of each tensor that is left.
Table<TensorId, TensorId> fuse(Graph& graph);

/// If the graph's arithmetic is bf16, stores activations as BF16 wherever the ops that write and
/// read them have kernels for that. It comes after `fuse`, which leaves the values inside an op
/// unrounded.
void narrow_activations(Graph& graph);

/// Stores the weights of those names, which the graph must not change, in a `dtype` that holds
/// their values exactly. A weight stays as it is if an op that reads it has no kernel for that.
void narrow_weights(Graph& graph, const std::set<std::string>& names, DType dtype);

/// The matrices that are not trainable, and that every op that reads them can take quantised.
std::set<std::string> quantizable_weights(const Graph& graph);

/// Stores some of those in a quantised `dtype`. Heads, and tables of tokens and of positions, get
/// Q8 in any case: they are a small part of a large model, and lose the most from fewer bits.
void quantize_weights(Graph& graph, const std::set<std::string>& names, DType dtype);

}  // namespace snug::passes
