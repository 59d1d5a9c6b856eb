module;
#include <functional>
#include <memory>
#include <optional>
#include <vector>

export module snug.programs:program;

import snug.config;
import snug.dataset;
import snug.distributed;
import snug.graph;
import snug.models;
import snug.plugins;
import snug.ranks;
import :network;

export namespace snug {

/// A graph from a micro-batch to its scores, and perhaps on to the update.
struct Program {
  Graph graph;
  /// Of the first input, and the target. For a contrastive loss, of a row of texts.
  data::SampleFormat format;
  std::optional<Index> padding;  ///< see Network
  std::vector<TensorId> inputs;
  std::optional<TensorId> target;
  TensorId scores;
  std::vector<ParameterGradient> gradients;
  std::optional<TensorId> gradient_norm;
  std::vector<ParameterGradient> input_gradients;  ///< where the host has its own loss
  /// Of one sample's logits, if the gradient of a head in tiles needs them.
  Bytes logit_bytes = 0;
  /// By which the targets were standardised, if they were. A squared error is scored without them.
  std::shared_ptr<std::vector<float>> target_factors = std::make_shared<std::vector<float>>();
  std::shared_ptr<Reducer> reducer;  ///< with several ranks

  /// Its samples are then the texts of the rows, one by one.
  bool is_contrastive() const { return format.target.shape.elements() == 0; }
};

/// Throws InputError if a model's `last` layer spoils the logits that its loss needs.
void require_logits(config::Loss loss, const nn::Layer* last);

/// What one sample's target is, for a network with that output.
data::Field target_for(config::Loss loss, const Network& network, const Shape& output);

/// Forward, loss and backward. See ops::Logits for what it `keeps_logits`.
Program gradient_program(const config::Run& run, const Network& network, const Cpu& cpu,
                         bool keeps_logits = false);

/// Forward and backward, around a loss of the host's own; see ops::handover.
Program handover_program(const config::Run& run, const Network& network, const Cpu& cpu,
                         const std::function<void(const Call&)>& deliver,
                         const std::function<void(const Call&)>& receive);

/// Ends either of those with the update.
Program with_update(Program program, const config::Optimizer& optimizer, const Catalog& catalog);
/// The same, from the gradients of all `ranks`, which must outlive the program.
Program with_update(Program program, const config::Optimizer& optimizer, const Catalog& catalog,
                    Ranks& ranks, bool shards);

/// Forward and loss, with dropout off and batch norm fixed, added to `graph`. To share the weights
/// of a training program, pass the sibling of its graph.
Program evaluation_program(const config::Run& run, const Network& network, Graph graph);

/// Forward alone to vectors of unit length, likewise, which a contrastive loss compares.
Program embedding_program(const config::Run& run, const Network& network, Graph graph,
                          nn::Mode mode);

/// Forward alone, likewise. Its scores are the model's outputs, and it has no target.
Program prediction_program(const config::Run& run, const Network& network, Graph graph);

}  // namespace snug
