module;
#include <filesystem>
#include <optional>

module snug.trainer:output;

import snug.config;
import snug.executor;
import snug.os;
import snug.ranks;
import snug.report;
import snug.weights;
import :jobs;
import :model_folder;
import :snapshot;

namespace snug {

/// What a run will write, in bytes.
struct Footprint {
  Bytes snapshot = 0;
  Bytes model = 0;
  bool has_several_snapshots = false;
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

  /// Clears away what was written after update `step`. Throws InputError if the disk lacks room.
  void begin(Index step, const Footprint& footprint);
  void record(const UpdateReport& update);
  /// It names the file, and returns that name.
  std::filesystem::path save(Snapshot snapshot, const data::Metadata& shared, const Graph& graph,
                             const Executor& executor, Ranks& ranks);
  void drop_old_snapshots() const;
  /// This makes the results whole.
  void save_model(const data::Metadata& metadata, const Graph& graph,
                  const Executor& executor) const;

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
};

}  // namespace snug
