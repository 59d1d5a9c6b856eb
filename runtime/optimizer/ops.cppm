// The ops that hand a weight to an optimizer, piece by piece.
module;
#include <memory>
#include <optional>

module snug.optimizer:ops;

import snug.graph;
import snug.plugins;
import snug.ranks;

namespace snug {

/// What all the ops of one weight share.
struct WeightUpdate {
  std::shared_ptr<const UpdateRule> rule;
  WeightLayout layout;
  double weight_decay = 0;
  std::optional<double> clip_limit;
  Ranks* ranks = nullptr;  ///< if there are several
  bool shards = false;

  RankInfo rank_info() const;
  /// Of the tensor that holds the statistics, and then the partial sums of a pass.
  Shape statistics_shape() const;
};

using SharedUpdate = std::shared_ptr<const WeightUpdate>;

// These two read a tile's gradient, its weight, all of its state, the statistics if there are any
// yet, and last the norm if they clip. `first` is the number of the tile's first element.

/// Writes the statistics.
Op measure_op(SharedUpdate update, Index first, Index pass);
/// Writes the weight, and the state that is not whole.
Op update_op(SharedUpdate update, Index first);

/// Ends a pass. It reads and writes the statistics and the whole state, and talks to other ranks.
Op conclude_op(SharedUpdate update, Index pass);

}  // namespace snug
