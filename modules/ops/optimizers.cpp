// The formulas are PyTorch's.
module;
#include <algorithm>
#include <any>
#include <cmath>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

const TensorType scalar{{}, DType::F32, false};

/// A rank's slice is one of the whole weight, so only a rank that has all of it can take tiles.
OpTraits elementwise_traits(std::string name, RankInfo rank_info) {
  return {.name = std::move(name),
          .weight_tiles = rank_info.ranks == 1 ? WeightTiles::Elements : WeightTiles::None};
}

/// An update reads the gradient, the parameter, its state, and last the norm if it clips. It writes
/// over the parameter and the state.
struct Update {
  std::optional<double> clip_limit;
  RankInfo rank_info;

  float gradient_scale(const Call& call) const {
    const double clip =
        clip_limit ? std::min(*clip_limit / (*call.inputs.back().floats() + 1e-6), 1.0) : 1.0;
    return static_cast<float>(call.context.gradient_scale * clip);
  }
};

struct SgdUpdate : Update {
  Sgd options;

  OpTraits traits() const { return elementwise_traits("sgd", rank_info); }
  void run(const Call& call) const {
    const simd::SgdStep step{.gradient_scale = gradient_scale(call),
                             .learning_rate = static_cast<float>(call.context.learning_rate),
                             .weight_decay = static_cast<float>(options.weight_decay),
                             .momentum = static_cast<float>(options.momentum)};
    const Slice own = rank_info.slice_of(call.inputs[0].elements());
    split(call.cpu, own.count, 1, [&](Part part) {
      const Index at = own.first + part.begin;
      float* velocity = options.momentum != 0 ? call.out(1) + part.begin : nullptr;
      routines(call.cpu).sgd(step, call.in(0) + at, call.out(0) + at, velocity, part.size());
    });
  }
};

struct AdamwUpdate : Update {
  Adamw options;

  OpTraits traits() const { return elementwise_traits("adamw", rank_info); }
  void run(const Call& call) const {
    const double rate = call.context.learning_rate;
    const auto unbiased = [&](double beta) {
      return 1 / (1 - std::pow(beta, call.context.update));
    };
    const simd::AdamwStep step{
        .gradient_scale = gradient_scale(call),
        .decay_factor = static_cast<float>(1 - rate * options.weight_decay),
        .step_size = static_cast<float>(rate * unbiased(options.beta1)),
        .variance_correction = static_cast<float>(std::sqrt(unbiased(options.beta2))),
        .epsilon = static_cast<float>(options.epsilon),
        .beta1_complement = static_cast<float>(1 - options.beta1),
        .beta2_complement = static_cast<float>(1 - options.beta2)};
    const Slice own = rank_info.slice_of(call.inputs[0].elements());
    split(call.cpu, own.count, 1, [&](Part part) {
      const Index at = own.first + part.begin;
      routines(call.cpu).adamw(step, call.in(0) + at, call.out(0) + at, call.out(1) + part.begin,
                               call.out(2) + part.begin, part.size());
    });
  }
};

struct GradientNorm {
  RankInfo rank_info;

  OpTraits traits() const { return elementwise_traits("norm", rank_info); }
  static Demand demand(const Operands& of) {
    return {.scratch = tensor_alignment + kernels::sum_squares_scratch(of.cpu)};
  }
  void run(const Call& call) const {
    const auto [first, count] = rank_info.slice_of(call.inputs[0].elements());
    kernels::Scratch scratch = scratch_of(call);
    // The sum goes on from one tile to the next.
    double& squares = *reinterpret_cast<double*>(scratch.take(sizeof(double)).data());
    const bool is_first = !call.tile || call.tile->first_row == 0;
    squares =
        kernels::sum_squares(call.cpu, call.in(0) + first, count, scratch, is_first ? 0 : squares);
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

TensorId global_norm(Graph& graph, std::span<const ParameterGradient> gradients,
                     const Division& division) {
  std::vector<TensorId> norms;
  for (const ParameterGradient& target : gradients) {
    graph.site().scope = graph.tensors()[target.parameter].name;
    norms.push_back(
        graph.apply(GradientNorm{division.rank_info}, {target.gradient}, {{scalar}})[0]);
  }
  graph.site().scope.clear();
  const TensorId norm = graph.apply(GlobalNorm{division.total}, norms, {{scalar}})[0];
  graph.tensor(norm).result = true;
  return norm;
}

/// The op that follows a rule, and the suffixes of the names of its state.
std::pair<Op, std::vector<std::string>> op_for(const Optimizer& optimizer, RankInfo rank_info,
                                               bool decays) {
  const Update update{optimizer.clip_norm, rank_info};
  auto rule = optimizer.rule;
  if (!decays) std::visit([](auto& options) { options.weight_decay = 0; }, rule);
  if (const auto* adamw = std::get_if<Adamw>(&rule))
    return {AdamwUpdate{update, *adamw}, {"/mean", "/variance"}};
  const SgdUpdate sgd{update, std::get<Sgd>(rule)};
  if (sgd.options.momentum == 0) return {sgd, {}};
  return {sgd, {"/velocity"}};
}

}  // namespace

std::optional<TensorId> update(Graph& graph, std::span<const ParameterGradient> gradients,
                               const Optimizer& optimizer, const Division& division) {
  graph.site() = {.phase = Phase::Update};
  std::optional<TensorId> norm;
  if (optimizer.clip_norm) norm = global_norm(graph, gradients, division);
  const RankInfo rank_info = division.shards ? division.rank_info : RankInfo{};
  const auto [op, states] = op_for(optimizer, rank_info, /*decays=*/true);
  const Op without_decay = op_for(optimizer, rank_info, /*decays=*/false).first;
  for (const ParameterGradient& target : gradients) {
    const Graph::Tensor parameter = graph.tensors()[target.parameter];
    graph.site().scope = parameter.name;
    std::vector inputs{target.gradient, target.parameter};
    std::vector outputs{graph.next_version(target.parameter)};
    for (const std::string& state : states) {
      inputs.push_back(
          graph.state(parameter.name + state, parameter.type.shape, parameter.tile, rank_info));
      outputs.push_back(graph.next_version(inputs.back()));
    }
    if (norm) inputs.push_back(*norm);
    graph.apply(optimizer.no_decay.contains(parameter.name) ? without_decay : op, std::move(inputs),
                std::move(outputs));
  }
  return norm;
}

}  // namespace snug::ops
