// The backward pass of a graph, and a graph as the planner sees it.
module;
#include <optional>
#include <vector>

export module snug.autodiff;

import snug.graph;
import snug.schedule;

export namespace snug {

/// Appends the backward pass from `root`, which is a loss unless `seed` gives its gradient.
/// Returns the gradient of each trainable tensor that it depends on. A parameter that is used
/// twice has one gradient, written in versions, so no schedule can change the order of that sum.
std::vector<ParameterGradient> differentiate(Graph& graph, TensorId root,
                                             std::optional<TensorId> seed = std::nullopt);

/// The sizes and costs for a micro-batch of `samples`; ids stay as they are. Gradients are
/// persistent if the run `accumulates` them over several micro-batches. Throws Error if an op has
/// no kernel for its operands' dtypes.
Problem lower(const Graph& graph, Index samples, bool accumulates);

/// The work that the cost model gives that much time.
double flops_taking(double seconds, const Cpu& cpu);

}  // namespace snug
