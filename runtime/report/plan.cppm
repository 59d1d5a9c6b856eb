module;
#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

export module snug.report:plan;

import snug.core;
import snug.schedule;

export namespace snug {

/// Their names in JSON, in the order of TensorKind.
inline constexpr std::array<const char*, tensor_kind_count> kind_keys{
    "parameters", "state", "gradients", "activations", "inputs", "scratch"};

struct PlanReport {
  struct Layer {
    std::string name;
    std::string type;
    double flops = 0;  ///< forward and backward, for one micro-batch
    Bytes parameter_bytes = 0;
    Bytes activation_bytes = 0;  ///< its output, and what it saves for its backward pass
    Index recomputed_ops = 0;
  };

  /// How much higher the peak would be without one optimisation.
  struct Saving {
    std::string name;
    Bytes bytes = 0;
  };

  /// A setting that changes the results, and the least budget with it.
  struct SmallerRun {
    std::string setting;  ///< as --set takes it
    Bytes minimum = 0;
  };

  /// The use of the offload folder.
  struct Disk {
    bool advisable = false;  ///< there is no such folder, and one would lower the least budget
    Bytes bytes = 0;
    Bytes source_bytes = 0;  ///< of frozen weights that are read from the model's own files
    Bytes read_per_update = 0;
    Bytes written_per_update = 0;
    Index updates = 0;   ///< that the run has ahead
    Index segments = 1;  ///< more than one means layer-major order
    Index tiled_ops = 0;
    double bytes_per_second = 0;
    bool is_measured = false;  ///< that speed is

    bool is_used() const { return bytes + source_bytes > 0; }
    Bytes written_in_all() const {
      const double all = static_cast<double>(written_per_update) * static_cast<double>(updates);
      return static_cast<Bytes>(std::min(all, 0x1p62));
    }
  };

  Bytes budget = 0;
  Bytes predicted_peak = 0;
  Bytes arena = 0;
  Bytes plain_peak = 0;      ///< the process's, for the whole batch at once with nothing recomputed
  double extra_compute = 0;  ///< of recomputing, as a share of the step without it
  std::string strategy;
  Index batch = 0;  ///< of one rank
  Index micro_batch = 0;

  // The rest is experimental, and may change in any release. `to_json` gives it stable names.

  std::optional<Bytes> address_space;  ///< the greatest budget that ulimit allows
  Statistics statistics;
  Bytes prefetch = 0;        ///< samples that are read ahead
  Bytes packed_weights = 0;  ///< copies that stay packed for bf16 instructions, outside the arena
  std::string largest_name;
  Bytes largest_bytes = 0;
  Disk disk;
  bool trains = true;  ///< else its state is running statistics, or cached keys and values
  Bytes frozen_weights = 0;
  Bytes trained_weights = 0;
  Bytes adapter_weights = 0;  ///< LoRA's
  bool may_offload = false;   ///< the run names a folder for it
  bool strategy_is_pinned = false;
  bool split_is_pinned = false;  ///< by the config, where the planner could have chosen
  int threads = 0;
  Arithmetic arithmetic = Arithmetic::Float32;
  int ranks = 1;
  bool sharded = false;          ///< the optimizer's state
  Bytes sent_per_update = 0;     ///< by one rank
  double step_seconds = 0;       ///< by the cost model
  double estimated_seconds = 0;  ///< the same, at the disk's measured speed
  double slowdown = 0;           ///< of the whole plan against the plain one, as a share
  std::vector<Saving> savings;
  std::vector<Layer> layers;
  std::vector<SmallerRun> smaller_runs;  ///< only in a refusal, or a plan that is not run

  Bytes runtime() const { return predicted_peak - arena - prefetch - packed_weights; }
  Bytes fragmentation() const { return arena - statistics.peak; }
  Bytes average_tensor() const { return statistics.total / std::max<Index>(statistics.tensors, 1); }
};

/// A budget that holds a plan with that peak at every start, in whole MiB.
inline Bytes ample_budget(Bytes peak) { return align_up(peak, mib) + 3 * mib; }

/// "float32", or "bf16" and what multiplies it.
const char* precision_text(Arithmetic arithmetic);

/// Where the bytes go, and what the plan costs.
std::string summary(const PlanReport& plan);
/// The figures behind the summary, and what would help most next.
std::string details(const PlanReport& plan);
std::string advice(const PlanReport& plan);
std::string to_json(const PlanReport& plan);

}  // namespace snug

namespace snug {

/// Lines that each start with a line break. Empty if there are none.
std::string list_smaller_runs(const PlanReport& plan);

inline constexpr const char* try_offload =
    "To go lower, name a folder on a disk in memory.offload.dir.";

}  // namespace snug
