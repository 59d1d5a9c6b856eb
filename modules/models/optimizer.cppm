module;
#include <cstdint>

export module snug.models:optimizer;

import snug.core;

export namespace snug::nn {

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
