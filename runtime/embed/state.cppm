module;
#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

module snug.embed:state;

import snug.executor;
import snug.mpi;
import snug.trainer;
import :arrays;
import :blueprint;
import :own_loss;
import :residence;
import :trainer;
import :units;

namespace snug {

/// Holds a trainer for one call, so that a callback or another thread cannot start a second.
class Turn {
 public:
  explicit Turn(std::atomic_flag& busy) : busy_(busy) {
    if (busy.test_and_set()) throw InputError("the trainer is in the middle of another call");
  }
  Turn(const Turn&) = delete;
  ~Turn() { busy_.clear(); }

 private:
  std::atomic_flag& busy_;
};

struct Trainer::State {
  /// With several ranks, none succeeds unless all do.
  static std::unique_ptr<State> make(const Model* model, const TrainerOptions& options);
  State(const Model* model, const TrainerOptions& options, std::shared_ptr<Ranks> all);

  const Program& program() const { return blueprint.training[0]; }
  Executor& executor() { return residence.training().executor(); }
  const Weight& find(std::string_view name) const;
  OwnLoss& require_own_loss();

  /// Gives the persistent tensors their values from a file, or else from the seed.
  void start_from(const std::optional<std::filesystem::path>& file, Contents contents);
  void restore(const std::filesystem::path& file, Contents contents);
  /// Returns only if every rank has the same weights, and is as far on.
  void require_same_start();
  Batch batch_of(Index samples);
  StepResult step(const Inputs& inputs, const Samples& targets, Index samples);
  void replan(Bytes budget);
  void follow_limit();
  Index scheduled_batch();
  void count_step(const Batch& batch, const Totals& totals);

  std::shared_ptr<Ranks> ranks;
  Blueprint blueprint;
  Residence residence;
  TrainingSchedule pace;
  std::optional<OwnLoss> own_loss;
  Units units;
  Progress progress;
  std::optional<Index> scheduled;  ///< the schedule is asked once for each update
  Index backward_batch = 0;        ///< what it had asked of the latest backward pass
  TrainerStatistics statistics;
  std::optional<Bytes> ceiling;  ///< the budget that the host named
  Bytes known_minimum = 0;
  bool has_diverged = false;  ///< the ranks loaded different weights
  std::atomic_flag busy;
};

}  // namespace snug
