module;
#include <memory>
#include <optional>
#include <string>

export module snug.datasets:training_data;

import snug.loader;
import snug.programs;
import snug.report;
import snug.snapshots;
import snug.text;
import snug.trainer;
import :holdout;
import :sources;

export namespace snug {

/// A run's training and validation samples, which it feeds to a trainer.
class TrainingData {
 public:
  /// Opens them as they were prepared for weights of that provenance. It changes nothing yet. The
  /// trainer must outlive this.
  TrainingData(TrainerCore& trainer, Sources sources, Provenance weights, Scrutiny scrutiny);

  Index size() const { return training_->size(); }
  Index validation_size() const { return validation_->size(); }
  const Holdout& holdout() const { return holdout_; }
  bool is_standardized() const { return is_standardized_; }
  const data::Rows& rows() const { return rows_; }
  bool validates() const { return validation_ != nullptr; }
  /// The same for the same validation samples, and empty without any.
  const std::string& validation_identity() const { return validation_identity_; }

  /// It reads every target. Call it after `attach`.
  DataReport report() const;

  /// Tells the trainer of the samples, once: before it plans, or as it loads those weights. Returns
  /// how they are prepared.
  Provenance attach();
  /// Starts to read ahead, from where the trainer stands. `step` does so if it must.
  void start_reading();
  UpdateReport step(const Tick& tick);
  /// None if `tick` threw Cancelled on any rank.
  std::optional<Evaluation> validate(const Tick& tick) const;
  /// Trains on an earlier batch again, at a learning rate of 0.
  void repeat(data::Position position, Index samples) const;

 private:
  data::Loader::Options loader_options(data::Position start, Index ahead) const;

  TrainerCore& trainer_;
  Notice notice_;
  data::DatasetPtr training_;
  data::DatasetPtr validation_;
  std::string validation_identity_;
  Holdout holdout_;
  Provenance origin_;
  bool is_standardized_ = false;
  data::Rows rows_;
  std::unique_ptr<data::Loader> loader_;
  Index read_ahead_ = 0;
};

/// The scores of all ranks together; none if `tick` threw Cancelled on any.
std::optional<Evaluation> evaluate(TrainerCore& trainer, const data::Dataset& dataset,
                                   const Tick& tick);

}  // namespace snug
