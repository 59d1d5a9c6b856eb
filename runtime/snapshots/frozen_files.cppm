// With offload, a frozen weight is read from the model's own file whenever it is needed. So is a
// quantised weight's original, whenever that is saved.
module;
#include <cstdint>
#include <map>
#include <memory>
#include <string>

export module snug.snapshots:frozen_files;

import snug.executor;
import snug.weights;

export namespace snug {

/// A copy shares its weights' files with the original.
class FrozenFiles {
 public:
  /// It replaces an earlier file of that weight, also for the graphs that already read it.
  void set(const std::string& weight, const data::Array& stored);
  bool contains(const std::string& weight) const { return weights_.contains(weight); }

  /// Whether every file is as it was when it was set.
  bool are_unchanged() const;
  /// Throws InputError if not.
  void require_unchanged() const;
  /// Gives each of these weights its source, for the dtype that it now has, and the others none.
  /// A source checks its file likewise, at each read.
  void attach_to(Graph& graph) const;
  /// Gives each quantised weight its original: one of these, or else what the `seed` gives.
  void attach_originals_to(Graph& graph, std::uint64_t seed) const;

 private:
  struct Stored;
  class TileSource;

  std::map<std::string, std::shared_ptr<Stored>> weights_;
};

}  // namespace snug
