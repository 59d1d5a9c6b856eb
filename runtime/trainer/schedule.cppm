export module snug.trainer:schedule;

import snug.config;
import snug.snapshots;

export namespace snug {

/// A run's length and learning rates, which hold up when its batches vary.
class TrainingSchedule {
 public:
  TrainingSchedule(const config::Run& run, Index samples);

  bool finished(const Progress& progress) const;
  /// Of the update that follows `progress`, for which the schedule asked for `batch` samples.
  double learning_rate(const Progress& progress, Index batch) const;
  /// The last update's number, if every batch from here on were `batch`.
  Index last_step(const Progress& progress, Index batch) const;

 private:
  const config::Run& run_;
  Index samples_;
  Index usual_batch_;
};

}  // namespace snug
