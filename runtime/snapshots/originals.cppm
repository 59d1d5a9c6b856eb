// A quantised weight is made from its original values as they stream in, and those are what a file
// gets. They are never held: they are read again from where they came from.
module;
#include <functional>

export module snug.snapshots:originals;

import snug.executor;

export namespace snug {

/// Executor::write, except that a quantised weight is filled through pieces of F32. `fill` may be
/// asked for a piece twice, and `note` then gets each once.
void write_original(const Graph& graph, const Executor& executor, TensorId id,
                    const Executor::Piece& fill, const Executor::Piece& note);

/// The most that this allocates for any of the graph's weights.
Bytes quantizing_bytes(const Graph& graph);

/// Executor::read, except that a quantised weight gives its original.
void read_original(const Graph& graph, const Executor& executor, TensorId id,
                   const Executor::Piece& take);

}  // namespace snug
