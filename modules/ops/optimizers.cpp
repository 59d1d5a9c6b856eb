module;
#include <algorithm>
#include <any>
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

/// An update reads the gradient, the parameter, its state, and last the norm if it clips. It writes
/// over the parameter and the state.
struct Update {
  std::optional<double> clip_limit;
  RankInfo rank_info;

  Update(std::optional<Clipping> clipping, RankInfo rank)
      : clip_limit(clipping ? std::optional(clipping->limit) : std::nullopt), rank_info(rank) {}

  kernels::Update settings(const Call& call) const {
    const StepContext& now = call.context;
    const double clip =
        clip_limit ? std::min(*clip_limit / (*call.inputs.back().floats() + 1e-6), 1.0) : 1.0;
    return {now.update, now.learning_rate, now.gradient_scale * clip};
  }
};

struct Sgd : Update {
  kernels::Sgd options;

  static OpTraits traits() { return {"sgd"}; }
  void run(const Call& call) const {
    const auto [first, count] = rank_info.slice_of(call.inputs[0].elements());
    kernels::sgd(call.cpu, options, settings(call), call.in(0) + first, call.out(0) + first,
                 options.momentum != 0 ? call.out(1) : nullptr, count);
  }
};

struct Adamw : Update {
  kernels::Adamw options;

  static OpTraits traits() { return {"adamw"}; }
  void run(const Call& call) const {
    const auto [first, count] = rank_info.slice_of(call.inputs[0].elements());
    kernels::adamw(call.cpu, options, settings(call), call.in(0) + first, call.out(0) + first,
                   call.out(1), call.out(2), count);
  }
};

struct GradientNorm {
  RankInfo rank_info;

  static OpTraits traits() { return {"norm"}; }
  static Demand demand(const Operands& of) {
    return {.scratch = kernels::sum_squares_scratch(of.cpu)};
  }
  void run(const Call& call) const {
    const auto [first, count] = rank_info.slice_of(call.inputs[0].elements());
    const double squares =
        kernels::sum_squares(call.cpu, call.in(0) + first, count, scratch_of(call));
    *call.out() = static_cast<float>(std::sqrt(squares) * call.context.gradient_scale);
  }
};

struct GlobalNorm {
  std::function<double(double)> total;

  OpTraits traits() const { return {.name = "global_norm", .once = total != nullptr}; }
  void run(const Call& call) const {
    double squares = 0;
    for (const TensorView& norm : call.inputs) squares += std::pow(*norm.floats(), 2.0);
    *call.out() = static_cast<float>(std::sqrt(total ? total(squares) : squares));
  }
};

void apply_update(Graph& graph, Op op, ParameterGradient target,
                  const std::vector<std::string>& state_names, std::optional<Clipping> clipping,
                  RankInfo rank_info) {
  const Graph::Tensor parameter = graph.tensors()[target.parameter];
  graph.site().scope = parameter.name;
  std::vector inputs{target.gradient, target.parameter};
  std::vector outputs{graph.next_version(target.parameter)};
  for (const std::string& state : state_names) {
    inputs.push_back(
        graph.state(parameter.name + state, parameter.type.shape, parameter.tile, rank_info));
    outputs.push_back(graph.next_version(inputs.back()));
  }
  if (clipping) inputs.push_back(clipping->norm);
  graph.apply(std::move(op), std::move(inputs), std::move(outputs));
}

}  // namespace

TensorId global_norm(Graph& graph, std::span<const ParameterGradient> gradients, RankInfo rank_info,
                     std::function<double(double)> total) {
  std::vector<TensorId> norms;
  for (const ParameterGradient& target : gradients) {
    graph.site().scope = graph.tensors()[target.parameter].name;
    norms.push_back(graph.apply(GradientNorm{rank_info}, {target.gradient}, {{scalar}})[0]);
  }
  graph.site().scope.clear();
  const TensorId norm = graph.apply(GlobalNorm{std::move(total)}, norms, {{scalar}})[0];
  graph.tensor(norm).result = true;
  return norm;
}

void sgd(Graph& graph, ParameterGradient target, const kernels::Sgd& options,
         std::optional<Clipping> clipping, RankInfo rank_info) {
  std::vector<std::string> state;
  if (options.momentum != 0) state.emplace_back("/velocity");
  apply_update(graph, Sgd{{clipping, rank_info}, options}, target, state, clipping, rank_info);
}

void adamw(Graph& graph, ParameterGradient target, const kernels::Adamw& options,
           std::optional<Clipping> clipping, RankInfo rank_info) {
  apply_update(graph, Adamw{{clipping, rank_info}, options}, target, {"/mean", "/variance"},
               clipping, rank_info);
}

}  // namespace snug::ops
