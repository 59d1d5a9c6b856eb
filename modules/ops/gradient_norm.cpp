// The norm of all gradients together, by which an update clips them.
module;
#include <any>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

const TensorType scalar{{}, DType::F32, false};

struct GradientNorm {
  RankInfo rank_info;

  /// A rank's slice is one of the whole weight, so only a rank that has all of it can take tiles.
  OpTraits traits() const {
    return {.name = "norm",
            .weight_tiles = rank_info.ranks == 1 ? WeightTiles::Elements : WeightTiles::None};
  }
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

}  // namespace

TensorId global_norm(Graph& graph, std::span<const ParameterGradient> gradients, RankInfo rank_info,
                     const std::function<double(double)>& total) {
  std::vector<TensorId> norms;
  for (const ParameterGradient& target : gradients) {
    graph.site().scope = graph.tensors()[target.parameter].name;
    norms.push_back(graph.apply(GradientNorm{rank_info}, {target.gradient}, {{scalar}})[0]);
  }
  graph.site().scope.clear();
  const TensorId norm = graph.apply(GlobalNorm{total}, norms, {{scalar}})[0];
  graph.tensor(norm).result = true;
  return norm;
}

}  // namespace snug::ops
