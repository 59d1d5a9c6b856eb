module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

const TensorType scalar{{}, DType::F32, false};

/// An op that reads the gradient, and writes over the parameter and over one state tensor for each
/// of `state_names`, in that order. Its kernel is `step(call, update, slice)`.
template <class Step>
void apply_update(Graph& graph, const char* type, ParameterGradient target,
                  const std::vector<std::string>& state_names, std::optional<Clipping> clipping,
                  RankInfo rank_info, Step step) {
  const std::string name = graph.tensors()[target.parameter].name;
  const Shape shape = graph.type(target.parameter).shape;
  const std::optional<Tile> tile = graph.tensors()[target.parameter].tile;
  graph.site().scope = name;

  Op op{.type = type,
        .inputs = {target.gradient, target.parameter},
        .outputs = {graph.next_version(target.parameter)}};
  for (const std::string& state_name : state_names) {
    op.inputs.push_back(graph.state(name + state_name, shape, tile, rank_info));
    op.outputs.push_back(graph.next_version(op.inputs.back()));
  }
  if (clipping) op.inputs.push_back(clipping->norm);
  op.kernel = [=](const Call& call) {
    const StepContext& now = call.context;
    const double clip =
        clipping ? std::min(clipping->limit / (*call.inputs.back().floats() + 1e-6), 1.0) : 1.0;
    step(call, kernels::Update{now.update, now.learning_rate, now.gradient_scale * clip},
         rank_info.slice_of(shape.elements()));
  };
  graph.apply(std::move(op));
}

TensorId norm_of(Graph& graph, ParameterGradient target, RankInfo rank_info) {
  graph.site().scope = graph.tensors()[target.parameter].name;
  const auto kernel = [rank_info](const Call& call) {
    const auto [first, count] = rank_info.slice_of(call.inputs[0].elements());
    const double squares =
        kernels::sum_squares(call.cpu, call.in(0) + first, count, scratch_of(call));
    *call.out() = static_cast<float>(std::sqrt(squares) * call.context.gradient_scale);
  };
  return graph.apply({.type = "norm",
                      .inputs = {target.gradient},
                      .outputs = {{scalar}},
                      .demand = per_sample(0, kernels::sum_squares_scratch(graph.cpu())),
                      .kernel = kernel})[0];
}

}  // namespace

TensorId global_norm(Graph& graph, std::span<const ParameterGradient> gradients, RankInfo rank_info,
                     std::function<double(double)> total) {
  Op op{.type = "global_norm", .outputs = {{scalar}}, .once = total != nullptr};
  op.kernel = [total = std::move(total)](const Call& call) {
    double squares = 0;
    for (const TensorView& norm : call.inputs) squares += std::pow(*norm.floats(), 2.0);
    *call.out() = static_cast<float>(std::sqrt(total ? total(squares) : squares));
  };
  for (const ParameterGradient& target : gradients)
    op.inputs.push_back(norm_of(graph, target, rank_info));
  graph.site().scope.clear();
  const TensorId norm = graph.apply(std::move(op))[0];
  graph.tensor(norm).result = true;
  return norm;
}

void sgd(Graph& graph, ParameterGradient target, const kernels::Sgd& options,
         std::optional<Clipping> clipping, RankInfo rank_info) {
  std::vector<std::string> state;
  if (options.momentum != 0) state.emplace_back("/velocity");
  apply_update(graph, "sgd", target, state, clipping, rank_info,
               [=](const Call& call, kernels::Update update, Slice own) {
                 kernels::sgd(call.cpu, options, update, call.in(0) + own.first,
                              call.out(0) + own.first,
                              options.momentum != 0 ? call.out(1) : nullptr, own.count);
               });
}

void adamw(Graph& graph, ParameterGradient target, const kernels::Adamw& options,
           std::optional<Clipping> clipping, RankInfo rank_info) {
  apply_update(graph, "adamw", target, {"/mean", "/variance"}, clipping, rank_info,
               [=](const Call& call, kernels::Update update, Slice own) {
                 kernels::adamw(call.cpu, options, update, call.in(0) + own.first,
                                call.out(0) + own.first, call.out(1), call.out(2), own.count);
               });
}

}  // namespace snug::ops
