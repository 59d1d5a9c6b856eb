module;
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <variant>

export module snug.models:optimizer;

import snug.ops;

export namespace snug::nn {

struct Optimizer {
  std::variant<kernels::Adamw, kernels::Sgd> rule;
  std::optional<double> clip_norm;
};

/// How ranks share the work of an update.
struct Division {
  RankInfo rank_info;
  bool shards = false;  ///< each updates only its slices, and keeps only their state
  std::function<double(double)> total;  ///< adds up a number over the ranks
};

/// Appends the update of each parameter. Returns the gradients' norm, if clipping measures it.
std::optional<TensorId> add_update(Graph& graph, std::span<const ParameterGradient> gradients,
                                   const Optimizer& optimizer, const Division& division = {});

struct LearningRate {
  enum class Decay : std::uint8_t { Constant, Linear, Cosine };

  double peak;
  double floor = 0;
  Index warmup = 0;  ///< updates
  Index total = 1;
  Decay decay = Decay::Constant;

  /// Update 1 has peak / warmup. The first after the warm-up has the peak, and the floor would
  /// come one after the last. The decay goes by `done`, the part of `total` that lies behind, which
  /// is `update - 1` unless batches vary.
  double at(Index update, double done) const;
};

}  // namespace snug::nn
