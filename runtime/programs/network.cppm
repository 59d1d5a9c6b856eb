module;
#include <functional>
#include <optional>
#include <span>
#include <vector>

export module snug.programs:network;

import snug.config;
import snug.dataset;
import snug.models;

export namespace snug {

/// A model's output, in PyTorch's order. With a table it is x table^T, a score for each token at
/// each position, which a loss need not compute whole.
using NetworkOutput = nn::Features;

/// A model, as the function that adds it to a graph.
struct Network {
  std::vector<data::Field> inputs;
  std::function<NetworkOutput(Graph&, nn::Mode, std::span<const TensorId> inputs)> build;
  bool classifies_each_position = false;
  std::optional<Index> padding;  ///< the token that ends a short sequence, if its output is pooled
  Index texts_per_row = 0;       ///< that an embedding model's loss compares
};

/// `model` must outlive it. See nn::transformer for the `cache`. To train or score an embedding
/// model, the `input` is a row of texts, [texts, length].
Network network_of(const config::Model& model, const Shape& input, std::optional<Index> cache = {});

/// The activation that gives a sequential model's outputs, if one does.
const nn::Layer* final_activation(const config::Model& model);

}  // namespace snug
