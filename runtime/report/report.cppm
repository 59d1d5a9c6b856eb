// What Snug tells its users: plain results, and each as text for people and as JSON.
module;
#include <algorithm>
#include <array>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <vector>

export module snug.report;

export import snug.core;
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

  /// The use of the offload folder, which is none if `bytes` is 0.
  struct Disk {
    bool advisable = false;  ///< there is no such folder, and one would lower the least budget
    Bytes bytes = 0;
    Bytes read_per_update = 0;
    Bytes written_per_update = 0;
    Index updates = 0;  ///< that the run has ahead

    Bytes written_in_all() const {
      const double all = static_cast<double>(written_per_update) * static_cast<double>(updates);
      return static_cast<Bytes>(std::min(all, 0x1p62));
    }
  };

  Bytes budget = 0;
  Bytes predicted_peak = 0;
  Bytes arena = 0;
  Bytes prefetch = 0;    ///< samples that are read ahead
  Bytes plain_peak = 0;  ///< the process's, for the whole batch at once with nothing recomputed
  Statistics statistics;
  std::string largest_name;
  Bytes largest_bytes = 0;
  Disk disk;

  bool trains = true;  ///< else its state is running statistics, or cached keys and values
  std::string strategy;
  Index batch = 0;  ///< of one rank
  Index micro_batch = 0;
  bool split_is_pinned = false;  ///< by the config, where the planner could have chosen
  int threads = 0;
  int ranks = 1;
  bool sharded = false;       ///< the optimizer's state
  Bytes sent_per_update = 0;  ///< by one rank
  double step_seconds = 0;    ///< by the cost model
  double extra_compute = 0;   ///< of recomputing, as a share of the step without it
  double slowdown = 0;        ///< of the whole plan against the plain one, likewise

  std::vector<Saving> savings;
  std::vector<Layer> layers;

  Bytes runtime() const { return predicted_peak - arena - prefetch; }
  Bytes fragmentation() const { return arena - statistics.peak; }
};

struct Evaluation {
  double loss = 0;
  std::optional<double> accuracy;
  std::optional<double> perplexity;
  Index samples = 0;
};

struct UpdateReport {
  Index step = 0;
  Index total_steps = 0;
  Index epoch = 0;
  Index samples = 0;
  std::optional<double> loss;  ///< none if every target was ignored, so that nothing changed
  std::optional<double> gradient_norm;
  double learning_rate = 0;
  double seconds = 0;
  std::optional<Evaluation> validation;
};

struct TrainReport {
  PlanReport plan;
  Bytes measured_peak = 0;
  std::vector<Bytes> rank_peaks;  ///< that of each rank
  Index steps = 0;
  double median_step_seconds = 0;
  std::optional<double> first_loss;
  std::optional<double> last_loss;
  std::optional<Evaluation> validation;
  Counters counters;  ///< as the executor counted them, for one micro-batch
  bool stopped = false;
};

struct EvalReport {
  Evaluation result;
  Bytes budget = 0;
  Bytes measured_peak = 0;
};

struct GenerationReport {
  std::vector<std::int32_t> prompt_ids;
  std::vector<std::int32_t> token_ids;  ///< the new ones, without an end token
  std::string text;                     ///< the prompt and what follows it
  bool ended = false;                   ///< at an end token
  double seconds = 0;
  Bytes budget = 0;
  Bytes measured_peak = 0;
};

/// A run that cannot fit its budget.
class BudgetError : public Error {
 public:
  BudgetError(PlanReport plan, Bytes least);

  PlanReport smallest;
  Bytes minimum;  ///< with a margin, so that it works when given as the budget
};

/// The command's exit statuses, which are also the C API's results.
enum Status : int { Done = 0, Failed = 1, BadInput = 2, DoesNotFit = 3 };

struct Failure {
  Status status = Failed;
  std::string message;
  Bytes minimum = 0;  ///< the least budget, if the run does not fit
};

Failure failure_of(const std::exception& error);

/// Where the bytes go, and what the plan costs.
std::string summary(const PlanReport& plan);
/// The figures behind the summary, and what would help most next.
std::string details(const PlanReport& plan);
std::string advice(const PlanReport& plan);
std::string to_text(const Evaluation& evaluation);
std::string to_text(const TrainReport& run);

/// Each is one line.
std::string to_json(const PlanReport& plan);
std::string to_json(const UpdateReport& update);
std::string to_json(const TrainReport& run);
std::string to_json(const EvalReport& evaluation);
std::string to_json(const GenerationReport& generation);
std::string to_json(const BudgetError& refusal);

}  // namespace snug

namespace snug {

inline constexpr const char* try_offload =
    "To go lower, name a folder on a disk in memory.offload.dir.";

}  // namespace snug
