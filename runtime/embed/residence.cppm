module;
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

module snug.embed:residence;

import snug.executor;
import snug.os;
import snug.report;
import snug.trainer;
import :blueprint;
import :trainer;

namespace snug {

/// A blueprint's programs in one arena, under a plan that can be changed.
class Residence {
 public:
  /// The weights are left unset. The blueprint must outlive this.
  Residence(const Blueprint& blueprint, Bytes budget);

  /// Keeps the weights, the optimizer's state and kept gradients. If it throws, the old plan stays.
  void replan(Bytes budget);

  const PlanReport& plan() const { return plan_; }
  const std::vector<Weight>& weights() const { return weights_; }
  Engine& training() { return *training_; }
  Engine& evaluation() { return *evaluation_; }
  Executor& prediction() { return *prediction_; }

  void clear_gradients() const;

 private:
  void settle(const Fit& fit);
  void list_weights();

  const Blueprint& blueprint_;
  std::vector<WholeTensor> wholes_ = blueprint_.training[0].graph.whole_tensors();
  std::optional<Arena> own_arena_;
  Bytes kept_bytes_ = 0;  ///< at the arena's start, where every plan has the same tensors
  PlanReport plan_;
  std::optional<Engine> training_;
  std::optional<Engine> evaluation_;
  std::optional<Executor> prediction_;
  std::vector<Weight> weights_;
};

}  // namespace snug
