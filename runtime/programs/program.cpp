module;
#include <algorithm>
#include <array>
#include <cstdint>
#include <format>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.programs;

import snug.autodiff;
import snug.optimizer;
import snug.passes;

namespace snug {
namespace {

void add_backward(Program& program, const config::Run& run) {
  nn::freeze(program.graph, run.model.freeze);
  for (const ParameterGradient& found : differentiate(program.graph, program.scores)) {
    const bool of_input = !program.graph.tensors()[found.parameter].persistent();
    (of_input ? program.input_gradients : program.gradients).push_back(found);
    program.graph.tensor(found.gradient).result = of_input;
  }
  if (program.gradients.empty() && program.input_gradients.empty())
    throw InputError("there is nothing to train: the model has no weights that are not frozen");
}

Program after_passes(Program program, const config::Model& model) {
  const Table<TensorId, TensorId> renamed = passes::fuse(program.graph);
  for (TensorId& id : program.inputs) id = renamed[id];
  if (program.target) program.target = renamed[*program.target];
  program.scores = renamed[program.scores];
  for (auto* gradients : {&program.gradients, &program.input_gradients})
    for (ParameterGradient& pair : *gradients)
      pair = {renamed[pair.parameter], renamed[pair.gradient]};
  passes::narrow_activations(program.graph);
  quantize_frozen_weights(program, model);
  return program;
}

NetworkOutput add_model(Program& program, const Network& network, nn::Mode mode) {
  program.format = {network.inputs.front()};
  program.padding = network.padding;
  if (Shape& shape = program.format.input.shape; network.texts_per_row > 0)
    program.format = {{shape.with_front(network.texts_per_row), program.format.input.ids}, {{0}}};
  for (const data::Field& field : network.inputs) {
    const std::string number = program.inputs.empty() ? "" : std::to_string(program.inputs.size());
    program.inputs.push_back(program.graph.input("input" + number, {field.shape, field.dtype()}));
  }
  return network.build(program.graph, mode, program.inputs);
}

/// Its scores are the model's outputs.
Program model_program(const Network& network, Graph graph, nn::Mode mode) {
  Program program{.graph = std::move(graph)};
  const auto [x, table, cap] = add_model(program, network, mode);
  program.scores = table.empty() ? x : ops::projection(program.graph, x, table, cap);
  return program;
}

/// Returns the tiles of the head, if the loss computes the logits from those.
std::vector<TensorId> add_loss(Program& program, config::Loss loss, const Network& network,
                               ops::Logits logits) {
  Graph& graph = program.graph;
  const nn::Mode mode = logits == ops::Logits::NoGradient ? nn::Mode::Evaluate : nn::Mode::Train;
  const auto [x, table, cap] = add_model(program, network, mode);
  Shape output = graph.type(x).shape;
  if (!table.empty()) output[-1] = graph.tensors()[table[0]].tile->whole_rows;
  const bool is_cached = network.texts_per_row > 0;
  const data::Field target = is_cached ? data::Field{output} : target_for(loss, network, output);
  if (!is_cached) program.format.target = target;
  const TensorId targets = graph.input(
      "target",
      {.shape = target.shape, .dtype = target.dtype(), .is_pooled = graph.type(x).is_pooled});
  program.target = targets;

  graph.site().scope = "loss";
  if (is_cached)
    program.scores = ops::given_gradient(graph, ops::normalize(graph, x), targets);
  else if (!table.empty())
    program.scores = ops::projected_cross_entropy(graph, x, table, targets, logits, cap);
  else if (loss == config::Loss::CrossEntropy)
    program.scores = ops::cross_entropy(graph, x, targets);
  else
    program.scores = ops::discrepancy(
        graph, x, targets,
        loss == config::Loss::Mse ? ops::Discrepancy::SquaredError : ops::Discrepancy::Logistic,
        program.target_factors);
  return table;
}

}  // namespace

void require_logits(config::Loss loss, const nn::Layer* last) {
  if (last == nullptr || loss == config::Loss::Mse) return;
  const bool is_binary = loss == config::Loss::BceWithLogits;
  if (last->type == "sigmoid" || (is_binary && last->type == "relu"))
    throw InputError(std::format(
        "{} ends the model with a {}, but {} takes logits, which may be any number; remove that "
        "layer",
        last->origin, last->type, is_binary ? "bce_with_logits" : "cross_entropy"));
}

data::Field target_for(config::Loss loss, const Network& network, const Shape& output) {
  if (loss != config::Loss::CrossEntropy) return {output};
  if (!network.classifies_each_position && output.rank() != 1)
    throw InputError("cross_entropy needs one score per class, but the model's output is " +
                     to_string(output) + "; flatten or pool it first");
  if (output[-1] < 2)
    throw InputError(
        "cross_entropy needs at least 2 classes, but the model has 1 output; for that, set "
        "\"loss\" to \"mse\" or \"bce_with_logits\"");
  return {output.without_back(), output[-1]};
}

Program gradient_program(const config::Run& run, const Network& network, const Cpu& cpu,
                         bool keeps_logits) {
  Program program{.graph = Graph(cpu)};
  const std::vector<TensorId> table = add_loss(
      program, run.loss, network, keeps_logits ? ops::Logits::Kept : ops::Logits::Recomputed);
  add_backward(program, run);
  if (table.size() > 1 && program.graph.tensors()[table[0]].trainable) {
    const data::Field& target = program.format.target;
    program.logit_bytes =
        bytes_of(DType::F32, checked_multiply(target.shape.elements(), target.ids));
  }
  return after_passes(std::move(program), run.model);
}

Program handover_program(const config::Run& run, const Network& network, const Cpu& cpu,
                         const std::function<void(const Call&)>& deliver,
                         const std::function<void(const Call&)>& receive) {
  Program program = model_program(network, Graph(cpu), nn::Mode::Train);
  Graph& graph = program.graph;
  program.format.target = {graph.type(program.scores).shape};
  for (const TensorId input : program.inputs)
    graph.tensor(input).trainable = graph.type(input).dtype == DType::F32;
  graph.site().scope = "output";
  program.scores = ops::handover(graph, program.scores, deliver, receive);
  add_backward(program, run);
  return after_passes(std::move(program), run.model);
}

Program with_update(Program program, const config::Optimizer& optimizer, const Catalog& catalog) {
  if (!program.gradients.empty())
    program.gradient_norm = add_update(program.graph, program.gradients, optimizer, catalog);
  return program;
}

Program with_update(Program program, const config::Optimizer& optimizer, const Catalog& catalog,
                    Ranks& ranks, bool shards) {
  if (ranks.alone()) return with_update(std::move(program), optimizer, catalog);
  program.reducer = std::make_shared<Reducer>(ranks, shards);
  const auto sums = program.reducer->add_sums(program.graph, program.gradients, program.scores);
  program.gradient_norm =
      add_update(program.graph, sums, optimizer, catalog, program.reducer.get());
  program.reducer->add_spreading(program.graph);
  return program;
}

Program evaluation_program(const config::Run& run, const Network& network, Graph graph) {
  Program program{.graph = std::move(graph)};
  add_loss(program, run.loss, network, ops::Logits::NoGradient);
  return after_passes(std::move(program), run.model);
}

Program embedding_program(const config::Run& run, const Network& network, Graph graph,
                          nn::Mode mode) {
  Program program = model_program(network, std::move(graph), mode);
  program.scores = ops::normalize(program.graph, program.scores);
  program.graph.tensor(program.scores).result = true;
  return after_passes(std::move(program), run.model);
}

Program prediction_program(const config::Run& run, const Network& network, Graph graph) {
  Program program = model_program(network, std::move(graph), nn::Mode::Evaluate);
  program.graph.tensor(program.scores).result = true;
  return after_passes(std::move(program), run.model);
}

}  // namespace snug
