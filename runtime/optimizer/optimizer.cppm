// The update of a program's weights by an optimizer plugin.
module;
#include <optional>
#include <span>

export module snug.optimizer;

import snug.config;
import snug.distributed;
import snug.graph;
export import snug.plugins;

export namespace snug {

/// Gives the options, the rate and the decay that the run leaves out the defaults of its optimizer.
void adopt_optimizer_defaults(config::Run& run);

/// Appends the update of each parameter, with the sums of `reducer` if there are several ranks.
/// Returns the gradients' norm, if clipping measures it.
std::optional<TensorId> add_update(Graph& graph, std::span<const ParameterGradient> gradients,
                                   const config::Optimizer& settings, const Catalog& catalog,
                                   Reducer* reducer = nullptr);

}  // namespace snug
