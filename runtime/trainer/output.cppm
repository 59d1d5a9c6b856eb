module;
#include <filesystem>
#include <optional>

module snug.trainer:output;

import snug.config;
import snug.data;
import snug.executor;
import snug.memory;
import snug.ranks;
import snug.report;
import :jobs;
import :snapshot;

namespace snug {

/// The newest weights in the run's output folder, else its starting ones; it says so if those.
std::optional<std::filesystem::path> latest_weights(const config::Run& run,
                                                    const Listener& listener);

/// A run's output folder, which it holds against other runs; or nothing at all if it names none.
class Output {
 public:
  /// Changes nothing yet. Throws InputError if the folder is in use, or if results would be lost
  /// unasked.
  Output(const config::Run& run, TrainOptions options, const Listener& listener);

  /// The newest whole snapshot, if the run resumes from one. It is handed out once.
  std::optional<Snapshot> take_snapshot();

  /// Clears away what was written after update `step`.
  void begin(Index step);
  void record(const UpdateReport& update);
  /// It names the file, and then drops the oldest ones.
  void save(Snapshot snapshot, const data::Metadata& shared, const Graph& graph,
            const Executor& executor, Ranks& ranks);
  void save_model(const data::Metadata& metadata, const Graph& graph,
                  const Executor& executor) const;

 private:
  const config::Transformer* transformer() const;
  void claim();
  void require_nothing_lost() const;

  const config::Run& run_;
  TrainOptions options_;
  const Listener& listener_;
  std::optional<File> lock_;
  std::optional<Snapshot> snapshot_;
  std::optional<File> metrics_;
};

}  // namespace snug
