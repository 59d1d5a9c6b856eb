module;
#include <cstdint>
#include <set>
#include <span>
#include <string>

export module snug.models:weights;

import snug.ops;

export namespace snug::nn {

/// Gives a persistent tensor its starting value, which depends only on the seed and its name.
/// `values` are its elements from number `first` on.
void initialize(const Graph::Tensor& tensor, std::uint64_t seed, Index first,
                const TensorView& values);

/// The parameters that a pattern matches, under any of their names. Throws InputError, naming the
/// run file's `key`, for a pattern that matches none.
std::set<std::string> matching_weights(const Graph& graph, std::span<const std::string> patterns,
                                       const std::string& key);

/// Stops training them.
void freeze(Graph& graph, std::span<const std::string> patterns);

}  // namespace snug::nn
