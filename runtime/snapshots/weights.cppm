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
import :provenance;

export namespace snug {

/// Which persistent tensors a file holds.
enum class Contents { Weights, WeightsAndOptimizer };

/// Where a model's persistent tensors get their first values: a file, or the seed.
class StartingWeights {
 public:
  /// Checks the file's names and shapes against the program, and reads no weight yet. The
  /// model's own starting weights come with those of the adapter that it starts from.
  StartingWeights(const Program& program, const config::Run& run,
                  const std::optional<std::filesystem::path>& file,
                  Contents contents = Contents::Weights);

  const Provenance& provenance() const { return provenance_; }
  Provenance take_provenance() { return std::exchange(provenance_, {}); }

  /// Of the file's weights, whatever their dtype, shards and other names.
  std::string checksum() const;
  /// Of just those parameters that the program does not train.
  std::string frozen_checksum(const Program& program) const;

  /// The matrices that the file has in BF16, and that the program does not train.
  const std::set<std::string>& frozen_bf16() const { return frozen_bf16_; }

  /// Throws InputError for a bad value, as `load` would once it had changed other tensors.
  void check(const Graph& graph) const;
  void load(const Graph& graph, const Executor& executor) const;

 private:
  std::uint64_t seed_;
  std::map<std::string, std::vector<data::Array>> stored_;  ///< a shared weight may be there twice
  std::set<std::string> frozen_bf16_;
  Provenance provenance_;
};

/// Writing one throws Error if a value is not finite, since no such file should replace a good one.
/// It asks the other `ranks` for their slices of sharded state.
std::vector<data::NamedTensor> tensors_to_save(const Graph& graph, const Executor& executor,
                                               Contents contents, Ranks* ranks = nullptr);

/// Rank 0 calls `save`, while the others answer what its tensors ask of them.
void save_on_first_rank(Ranks& ranks, const Graph& graph, const Executor& executor,
                        const std::function<void()>& save);

/// A bound on what saving the graph's tensors with that metadata allocates.
Bytes saving_bytes(const Graph& graph, const data::Metadata& metadata);

}  // namespace snug
