module;
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

export module snug.distributed:reducer;

import snug.executor;
import snug.os;
import snug.ranks;

export namespace snug {

/// Sums the gradients of a program over the ranks. The sums are update ops, so a plan is checked
/// with them; they follow each other in one order, which the graph alone decides.
class Reducer {
 public:
  /// `ranks` must outlive it. If it `shards`, each rank ends with only its slices of the sums.
  Reducer(Ranks& ranks, bool shards) : ranks_(ranks), shards_(shards) {}

  /// Adds the ops that sum `gradients`, once the loss has its `scores`. Returns the sums.
  std::vector<ParameterGradient> add_sums(Graph& graph,
                                          std::span<const ParameterGradient> gradients,
                                          TensorId scores);
  /// Adds an op that talks to other ranks, after the last that did. It writes over `changed`, and
  /// has one more operand at the end of each list.
  std::vector<TensorId> add_in_turn(Graph& graph, Op op, std::vector<TensorId> changed);
  /// If it shards, adds the ops that pass the updated slices round.
  void add_spreading(Graph& graph);

  Ranks& ranks() const { return ranks_; }
  bool shards() const { return shards_; }
  Bytes sent_per_update() const;

  /// Lets buckets leave as soon as the plan has completed them, unless it offloads.
  void overlap(Executor& executor, const Plan& plan);
  /// Within a batch: each slice's sum so far moves to its owner, and the batch goes on from there.
  void move_to_owners(const Executor& executor, bool has_sums);
  /// Runs this rank's last micro-batch, and the update if any rank has counted a target.
  void finish_batch(Executor& executor, StepContext context, Index counted, bool mean);

 private:
  struct Bucket {
    std::vector<ParameterGradient> members;  ///< before they are summed
    std::size_t ready = 0;                   ///< the step that completes it and those before it
    std::vector<std::span<float>> views;
  };

  void work(std::size_t job);
  void sum(std::size_t bucket, const Call& call);

  Ranks& ranks_;
  bool shards_;
  std::vector<Bucket> buckets_;
  Table<TensorId, OpId> writer_;  ///< of each gradient
  Index elements_ = 0;
  OpId meeting_{};   ///< no update op comes before it
  TensorId turn_{};  ///< the output of the latest op that talks to other ranks

  std::unique_ptr<Worker> worker_;  ///< job 0 counts the targets, and each other sums a bucket
  bool threaded_ = false;
  bool overlapping_ = false;  ///< in the run that is under way
  std::size_t complete_ = 0;  ///< buckets
  Index counted_ = 0;         ///< by this rank, and after job 0 by all
};

}  // namespace snug
