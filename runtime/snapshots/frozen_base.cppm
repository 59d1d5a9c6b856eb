// The weights that a LoRA snapshot leaves in its base's folder, and how they are found again.
module;
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

export module snug.snapshots:frozen_base;

import snug.config;
import snug.executor;
import snug.weights;

export namespace snug {

/// What a snapshot holds in place of those weights.
struct BaseRecord {
  std::string fingerprint;
  std::filesystem::path folder;  ///< where they were, if the snapshot tells
};

std::optional<BaseRecord> base_record_in(const data::Metadata& metadata);
data::Metadata metadata_of(const BaseRecord& record);

/// The frozen weights that a trainer has read from a model folder.
class FrozenBase {
 public:
  explicit FrozenBase(const std::filesystem::path& folder);

  void add(const std::string& weight, const std::vector<data::Array>& copies);
  bool empty() const { return weights_.empty(); }
  bool contains(const std::string& weight) const { return weights_.contains(weight); }

  /// Whether their files are still as they were, and will be once `snapshot` is written.
  bool outlasts(const std::filesystem::path& snapshot) const;
  /// Whether the executor still has their values. It reads them all.
  bool is_held_by(const Graph& graph, const Executor& executor) const;

  BaseRecord record;

 private:
  struct Stamp {
    std::uintmax_t size;
    std::filesystem::file_time_type time;
    bool operator==(const Stamp&) const = default;
  };
  static Stamp stamp_of(const std::filesystem::path& file);

  std::set<std::string> weights_;
  std::map<std::filesystem::path, Stamp> files_;
};

}  // namespace snug

namespace snug {

struct FoundBase {
  std::filesystem::path path;
  std::map<std::string, data::Array> tensors;
};

/// The weights of the run's model, or else those where the snapshot's base was. Only their header
/// is read. Throws InputError if there are none.
FoundBase find_base(const config::Run& run, const std::filesystem::path& snapshot,
                    const BaseRecord& record);

/// For a base whose weights are not the recorded ones.
std::string other_base_message(const std::filesystem::path& base,
                               const std::filesystem::path& snapshot, const BaseRecord& record);

}  // namespace snug
