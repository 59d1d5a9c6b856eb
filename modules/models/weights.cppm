module;
#include <cstdint>
#include <set>
#include <span>
#include <string>

export module snug.models:weights;

import snug.ops;

export namespace snug::nn {

/// Gives a persistent tensor its starting value, which depends only on the seed and its name.
void initialize(const Graph::Tensor& tensor, std::uint64_t seed, const TensorView& value);

/// Stops training the parameters that a pattern matches, under any of their names.
/// Throws InputError for a pattern that matches none.
void freeze(Graph& graph, std::span<const std::string> patterns);

/// Stores those weights, which the graph must not change, as BF16. Each op that reads one widens it
/// into its scratch first, so its results stay the same to the bit.
void hold_as_bf16(Graph& graph, const std::set<std::string>& names);

}  // namespace snug::nn
