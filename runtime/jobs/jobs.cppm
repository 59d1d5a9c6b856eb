// What the command does with a run file. Each job is a client of the one trainer.
module;
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>

export module snug.jobs;

export import :inspect;
import snug.config;
import snug.executor;
import snug.ranks;
import snug.report;

export namespace snug {

/// How a job reaches its user; it prints nothing itself. Each has a default that does nothing.
struct Listener {
  Notice notice = [](const std::string&) {};
  std::function<void(const PlanReport&)> planned = [](const PlanReport&) {};
  std::function<void(const UpdateReport&)> updated = [](const UpdateReport&) {};
  /// The file already has the updates that came before a resumed run.
  std::function<void(const std::filesystem::path&)> writes_metrics = [](const auto&) {};
  /// Asked between micro-batches. A run that stops saves a snapshot and its weights.
  /// One rank's yes stops them all.
  std::function<bool()> should_stop = [] { return false; };

  // These cost time, so they are empty unless they are wanted.

  std::function<void(const DataReport&)> opened;  ///< before the run is planned
  /// Each plan that is chosen or refused, before its arena exists. The last is the run's.
  std::function<void(const Layout&)> laid_out;
  OpTimer timed;  ///< gets the ops of training
};

struct TrainOptions {
  bool resume = false;           ///< from the newest whole snapshot, if there is one
  bool overwrite = false;        ///< an earlier run's results may be replaced
  bool new_data = false;         ///< the data need not be the snapshot's
  bool only_plans = false;       ///< it ends once all is checked and planned, and writes nothing
  bool validates_first = false;  ///< before the first update too
  bool may_retry = false;        ///< the caller will try another way if it does not fit
};

/// A label, a class or an output.
using Prediction = std::variant<std::string, Index, float>;

/// Takes a table of predictions a cell at a time. Its first row names the columns.
struct PredictionSink {
  std::function<void(const Prediction&)> cell;
  std::function<void()> end_row;
};

// Each holds the whole process within the run's budget, or throws BudgetError before it starts.

/// Allocates no model.
PlanReport plan_run(config::Run run, Ranks& ranks, const Listener& listener = {});

/// Every one of `ranks` makes the call, and rank 0 alone writes. One that throws must then `fail`.
TrainReport train_run(config::Run run, Ranks& ranks, TrainOptions options = {},
                      const Listener& listener = {});

/// Makes a file or folder the run's validation data. A transformer's format is detected.
void validate_on(config::Run& run, const std::filesystem::path& path);

/// Without `weights`: those in the output folder, else the model's starting ones.
EvalReport evaluate_run(config::Run run, const std::optional<std::filesystem::path>& weights,
                        const Listener& listener = {});

struct PredictOptions {
  std::filesystem::path inputs;                  ///< of the kind that the model learned from
  std::optional<std::filesystem::path> weights;  ///< found as above, without them
  bool probabilities = false;                    ///< adds a column for each class
};

/// Applies the model to each row of a file.
void predict_run(config::Run run, const PredictOptions& options, const PredictionSink& sink,
                 const Listener& listener = {});

}  // namespace snug
