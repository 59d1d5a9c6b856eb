module;
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

export module snug.snapshots:weights;

import snug.config;
import snug.executor;
import snug.programs;
import snug.ranks;
import snug.weights;
import :fingerprint;
import :frozen_base;
import :provenance;

export namespace snug {

/// Which persistent tensors a file holds.
enum class Contents { Weights, WeightsAndOptimizer };

/// Where a model's persistent tensors get their first values: a file, or the seed.
class StartingWeights {
 public:
  /// Checks the file's names and shapes against the program, and reads no weight yet. The
  /// model's own starting weights come with those of the adapter that it starts from. What a LoRA
  /// snapshot leaves out comes from its base, or stays as it is if the executor `holds_base`.
  StartingWeights(const Program& program, const config::Run& run,
                  const std::optional<std::filesystem::path>& file,
                  Contents contents = Contents::Weights, bool holds_base = false);

  const Provenance& provenance() const { return provenance_; }
  Provenance take_provenance() { return std::exchange(provenance_, {}); }

  /// Of the file's weights, whatever their dtype, shards and other names.
  std::string checksum() const;
  /// Of just those parameters that the program does not train.
  std::string frozen_checksum(const Program& program) const;

  /// The matrices that the file has in BF16, and that the program neither trains nor quantises.
  const std::set<std::string>& frozen_bf16() const { return frozen_bf16_; }

  /// The parameters that a file has, and that the program neither trains nor quantises.
  std::map<std::string, data::Array> frozen_arrays(const Program& program) const;
  /// Those that it quantises.
  std::map<std::string, data::Array> quantized_arrays(const Program& program) const;

  /// Whether the file is a snapshot that leaves weights to its base.
  bool needs_base() const { return borrowed_.has_value(); }

  /// Throws InputError for a bad value or another base, as `load` would once it had changed other
  /// tensors.
  void check(const Graph& graph) const;
  /// Returns what the snapshots of the program may leave out, if anything.
  std::optional<FrozenBase> load(const Graph& graph, const Executor& executor);

 private:
  /// The weights that a snapshot leaves to its base.
  struct Borrowed {
    std::string fingerprint;
    std::string refusal;  ///< for weights that have another
    std::set<std::string> names;
    Fingerprint replaced;  ///< of those that an adapter replaces, which are not loaded

    void add(const std::string& name, const Shape& shape, const std::vector<data::Array>& copies,
             bool is_replaced);
  };

  bool is_borrowed(const std::string& name) const {
    return borrowed_ && borrowed_->names.contains(name);
  }
  void require_base(Fingerprint found) const;

  std::uint64_t seed_;
  std::map<std::string, std::vector<data::Array>> stored_;  ///< a shared weight may be there twice
  std::set<std::string> kept_;                              ///< `load` leaves them as they are
  std::set<std::string> frozen_bf16_;
  std::optional<Borrowed> borrowed_;
  std::optional<FrozenBase> base_;
  Provenance provenance_;
};

/// Writing one throws Error if a value is not finite, since no such file should replace a good one.
/// It asks the other `ranks` for their slices of sharded state.
std::vector<data::NamedTensor> tensors_to_save(const Graph& graph, const Executor& executor,
                                               Contents contents, Ranks* ranks = nullptr);

/// Rank 0 calls `save`, while the others answer what its tensors ask of them.
void save_on_first_rank(Ranks& ranks, const Graph& graph, const Executor& executor,
                        const std::function<void()>& save);

/// A bound on what saving the graph's tensors with that metadata allocates, or loading them.
Bytes saving_bytes(const Graph& graph, const data::Metadata& metadata);

}  // namespace snug

namespace snug {

bool belongs(const Graph::Tensor& tensor, Contents contents);

/// Of a piece from the element `first` on, without a shard's padding.
TensorView own_part(const Graph::Tensor& tensor, Index first, const TensorView& values);

}  // namespace snug
