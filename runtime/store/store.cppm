// Checkpointing for a host that keeps its own loop; see docs/guide/own-loop.md.
module;
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

export module snug.store;

import snug.core;

export namespace snug {

/// What a strategy is told about one of the host's layers.
struct LayerFacts {
  std::string name;  ///< by default, its number
  std::string type;
  Bytes input_bytes = 1;
  double cost = 1;  ///< of going forward, in any one unit
};

struct StoreOptions {
  Index layers = 0;
  std::string strategy = "sqrt";
  std::string options = "{}";  ///< the strategy's, as a JSON object
  std::optional<Bytes> limit;  ///< on checkpoints and cache together
  /// Without it, all layers are alike. A strategy that plans for the limit needs it.
  std::function<LayerFacts(Index layer)> describe;
  std::vector<std::filesystem::path> plugins;  ///< files or folders, beside the usual ones
};

struct StoreStatistics {
  Index saves = 0;
  Index hits = 0;            ///< requests that a checkpoint answered
  Index cache_hits = 0;      ///< and that an earlier recomputation did
  Index misses = 0;          ///< and that neither did
  Index recomputations = 0;  ///< calls of the host's forward function
  Index evictions = 0;
  Index checkpoints = 0;  ///< held now
  Index cached = 0;
  Bytes bytes = 0;
  Bytes peak_bytes = 0;
};

/// CheckpointStore, for values of any type.
class UntypedStore {
 public:
  struct Value {
    std::shared_ptr<const void> object;
    Bytes bytes = 0;
  };
  using Forward = std::function<Value(Index layer, const void* input)>;

  UntypedStore(const StoreOptions& options, Forward forward);

  bool should_keep(Index layer) const;
  void save(Index layer, Value value);
  std::shared_ptr<const void> get(Index layer);
  std::vector<std::shared_ptr<const void>> recompute(Index first, Index last);
  void drop_from(Index layer);
  void set_limit(std::optional<Bytes> limit);
  const StoreStatistics& statistics() const { return statistics_; }
  void reset_statistics();

 private:
  struct Entry {
    Value value;
    bool cached = false;
    Index last_use = 0;
  };
  using Entries = std::map<Index, Entry>;

  void require_layer(Index layer) const;
  void hold(Index layer, Value value, bool cached);
  void erase(Entries::iterator entry);
  void evict_to_limit();
  Entries::iterator victim();

  Forward forward_;
  std::vector<double> cost_before_;  ///< of all the layers before each
  std::vector<bool> kept_;
  std::optional<Bytes> limit_;
  Entries entries_;
  std::set<Index> saved_;  ///< in this pass, whether or not they are still held
  Index clock_ = 0;
  StoreStatistics statistics_;
};

/// Holds the inputs of some layers, and rebuilds the others through the host's forward function.
/// `Array` is an xtensor container, or any other with `size()` and a `value_type`. Layers count
/// from 0, and the one after the last stands for the output. Use a store from one thread at a time.
template <class Array>
class CheckpointStore {
 public:
  /// It stays valid after the store has dropped it.
  using Pointer = std::shared_ptr<const Array>;

  CheckpointStore(const StoreOptions& options,
                  std::function<Array(Index layer, const Array& input)> forward)
      : store_(options, untyped(std::move(forward))) {}

  /// Whether the strategy keeps this layer's input. It always keeps that of layer 0.
  bool should_keep(Index layer) const { return store_.should_keep(layer); }
  /// Saving a layer again starts a new pass, and drops what followed it.
  void save(Index layer, Array input) { store_.save(layer, wrap(std::move(input))); }
  /// Null unless it is held.
  Pointer get(Index layer) { return std::static_pointer_cast<const Array>(store_.get(layer)); }

  /// The inputs of these layers, both included. What is not held is rebuilt from the nearest layer
  /// that is, and cached while there is room.
  std::vector<Pointer> recompute(Index first, Index last) {
    std::vector<Pointer> inputs;
    for (const auto& object : store_.recompute(first, last))
      inputs.push_back(std::static_pointer_cast<const Array>(object));
    return inputs;
  }
  Pointer recompute(Index layer) { return recompute(layer, layer).front(); }

  /// Drops this layer's input and all later ones, as a backward pass is done with them.
  void drop_from(Index layer) { store_.drop_from(layer); }
  void clear() { store_.drop_from(0); }
  /// Evicts at once. The strategy's answers stay as they were.
  void set_limit(std::optional<Bytes> limit) { store_.set_limit(limit); }

  const StoreStatistics& statistics() const { return store_.statistics(); }
  void reset_statistics() { store_.reset_statistics(); }

 private:
  static UntypedStore::Value wrap(Array array) {
    const auto bytes = static_cast<Bytes>(array.size() * sizeof(typename Array::value_type));
    return {std::make_shared<const Array>(std::move(array)), bytes};
  }

  static UntypedStore::Forward untyped(std::function<Array(Index, const Array&)> forward) {
    if (!forward) throw InputError("a checkpoint store needs a forward function");
    return [typed = std::move(forward)](Index layer, const void* input) {
      return wrap(typed(layer, *static_cast<const Array*>(input)));
    };
  }

  UntypedStore store_;
};

}  // namespace snug

namespace snug {

/// For each layer, whether the options' strategy keeps its input.
std::vector<bool> layers_to_keep(const StoreOptions& options,
                                 const std::vector<LayerFacts>& layers);

}  // namespace snug
