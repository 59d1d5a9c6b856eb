// With offload, a frozen weight is read from the model's own file whenever it is needed.
module;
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

  /// Throws InputError if a file has changed since it was set.
  void require_unchanged() const;
  /// Gives each of these weights its source, for the dtype that it now has, and the others none.
  /// A source checks its file likewise, at each read.
  void attach_to(Graph& graph) const;

 private:
  struct Stored;
  class TileSource;

  std::map<std::string, std::shared_ptr<Stored>> weights_;
};

}  // namespace snug
