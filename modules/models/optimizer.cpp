module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

module snug.models;

namespace snug::nn {

std::optional<TensorId> add_update(Graph& graph, std::span<const ParameterGradient> gradients,
                                   const Optimizer& optimizer, const Division& division) {
  graph.site() = {.phase = Phase::Update};
  std::optional<ops::Clipping> clipping;
  if (optimizer.clip_norm)
    clipping = {ops::global_norm(graph, gradients, division.rank_info, division.total),
                *optimizer.clip_norm};
  const RankInfo updating = division.shards ? division.rank_info : RankInfo{};
  for (const ParameterGradient& target : gradients) {
    if (const auto* options = std::get_if<kernels::Sgd>(&optimizer.rule))
      ops::sgd(graph, target, *options, clipping, updating);
    else
      ops::adamw(graph, target, std::get<kernels::Adamw>(optimizer.rule), clipping, updating);
  }
  return clipping ? std::optional(clipping->norm) : std::nullopt;
}

double LearningRate::at(Index update, double done) const {
  if (update <= warmup) return peak * static_cast<double>(update) / static_cast<double>(warmup);
  if (decay == Decay::Constant) return peak;
  const auto span = static_cast<double>(std::max<Index>(total - warmup, 1));
  const double progress = std::clamp((done - static_cast<double>(warmup)) / span, 0.0, 1.0);
  const double left =
      decay == Decay::Linear ? 1 - progress : (1 + std::cos(std::numbers::pi * progress)) / 2;
  return floor + (peak - floor) * left;
}

}  // namespace snug::nn
