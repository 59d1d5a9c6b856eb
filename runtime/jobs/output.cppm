module;
#include <filesystem>
#include <optional>
#include <utility>

module snug.jobs:output;

import snug.config;
import snug.os;
import snug.report;
import snug.snapshots;
import snug.trainer;
import snug.jobs;

namespace snug {

/// What a run will write, in bytes.
struct Footprint {
  Bytes snapshot = 0;
  Bytes base = 0;  ///< that a snapshot leaves out, while it is in its place
  Bytes model = 0;
  Index snapshots = 1;  ///< that must be on the disk at once
};

/// A run's output folder, which it holds against other runs; or nothing at all if it names none. A
/// run that replaces earlier results writes into a staging folder until its own are whole.
class Output {
 public:
  /// Changes no result yet. Throws InputError if the folder is in use, or if results would be lost
  /// unasked.
  Output(const config::Run& run, TrainOptions options, const Listener& listener);

  /// The newest whole snapshot, if the run resumes from one. It is handed out once.
  std::optional<Snapshot> take_snapshot();
  /// What `save_model` writes beside a transformer's weights.
  void set_base_files(BaseFiles files) { base_files_ = std::move(files); }

  /// Clears away what was written after update `step`. Throws InputError if the disk lacks room.
  void begin(Index step, const Footprint& footprint);
  void record(const UpdateReport& update);
  /// It names the file, and returns that name.
  std::filesystem::path save(const TrainerCore& trainer, const config::Settings& settings,
                             const Validations& validations);
  void drop_old_snapshots() const;
  /// Spares the snapshot of that update from now on, in place of any other. False if there is none.
  bool keep_as_best(Index step);
  /// This makes the results whole. If another snapshot is kept as the best, the trainer reverts to
  /// it.
  void save_model(TrainerCore& trainer) const;

  bool writes() const { return run_.output.dir.has_value(); }
  bool is_staged() const { return writes() && folder_ != *run_.output.dir; }

 private:
  const config::Transformer* transformer() const;
  void claim();
  void find_snapshot();
  bool has_model() const;
  std::optional<std::filesystem::path> first_companion() const;
  void require_nothing_lost() const;
  void require_room() const;

  const config::Run& run_;
  TrainOptions options_;
  const Listener& listener_;
  std::filesystem::path folder_ = run_.output.dir.value_or("");  ///< that it writes into
  BaseFiles base_files_;
  Footprint footprint_;
  std::optional<File> lock_;
  std::optional<Snapshot> snapshot_;
  std::optional<File> metrics_;
  std::optional<Index> best_step_;
};

}  // namespace snug
