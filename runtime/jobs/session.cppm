module;
#include <optional>

module snug.jobs:session;

import snug.config;
import snug.datasets;
import snug.ranks;
import snug.report;
import snug.snapshots;
import snug.trainer;
import snug.jobs;

namespace snug {

/// A run that is checked and planned, with everything in place but its arena.
struct Session {
  /// Without `options` it is only a plan, for which no sample or weight is read.
  Session(const config::Run& run, Ranks& ranks, const std::optional<TrainOptions>& options,
          std::optional<Snapshot> resumed, const Listener& listener);

  std::optional<TrainerCore> trainer;
  std::optional<TrainingData> data;
  BaseFiles base_files;  ///< on the rank that writes a transformer
  // What its snapshots record.
  config::Settings settings;
  Validations validations;

 private:
  void open(const config::Run& run, Ranks& ranks, const std::optional<TrainOptions>& options,
            const std::optional<Snapshot>& resumed, const Notice& notice);
  /// Returns the micro-batch to keep.
  std::optional<Index> resume(Snapshot resumed, const Notice& notice);
};

}  // namespace snug
