// The snapshot format, which docs/guide/snapshots.md specifies.
module;
#include <concepts>
#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

export module snug.snapshots:snapshot;

import snug.config;
import snug.executor;
import snug.loader;
import snug.ranks;
import snug.weights;
import :frozen_base;
import :validations;
import :weights;

export namespace snug {

/// How far a run has come.
struct Progress {
  Index step = 0;
  Index applied = 0;  ///< the updates that changed anything, which is what AdamW counts
  data::Position position;
};

/// All of a snapshot but its tensors, which are read as starting weights are.
struct Snapshot {
  std::filesystem::path file;
  Progress progress;
  Index micro_batch = 0;
  std::vector<std::byte> schedule_state;
  Validations validations;
  config::Settings settings;
  /// The first release did not record its data, and some of its defaults were others.
  bool knows_its_data = true;
};

// This declares its special members here. Left to an importer, gcc 16 may take them for deleted.
static_assert(std::copyable<Snapshot>);

class DamagedSnapshot : public InputError {
 public:
  using InputError::InputError;
};

bool is_snapshot(const std::filesystem::path& file);

/// Checks every byte of the file. One from a newer Snug is an InputError, but is not damaged.
Snapshot read_snapshot(const std::filesystem::path& file);

/// The tensors of a model's weights, or those of a snapshot that belong to `contents`.
data::Safetensors open_state(const std::filesystem::path& path, Contents contents);

/// Adds the settings to a weights file's metadata, which makes what all of a run's snapshots share.
data::Metadata with_settings(data::Metadata metadata, const config::Settings& settings);

config::Settings settings_in(const data::Metadata& metadata);

/// The settings are taken from `shared`. It leaves out the weights of `base`, if there is one. With
/// `ranks`, call it through `save_on_first_rank`.
void write_snapshot(const Snapshot& snapshot, data::Metadata shared, const Graph& graph,
                    const Executor& executor, const FrozenBase* base, Ranks* ranks);

/// Throws InputError, naming the setting, if the model or its optimizer is not the snapshot's.
void require_same_model(const Snapshot& snapshot, const config::Settings& now);

/// The peak learning rate of the snapshot's run.
double starting_rate(const Snapshot& snapshot);

/// Where the run leaves a key to its default, gives it the value that the snapshot started with.
void keep_starting_defaults(config::Run& run, Snapshot& snapshot);

/// A sentence for each setting that differs, which starts with its key.
std::vector<std::string> changes_since(const Snapshot& snapshot, const config::Settings& now);

}  // namespace snug
