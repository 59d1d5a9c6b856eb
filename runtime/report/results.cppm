module;
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

export module snug.report:results;

import snug.core;
import snug.schedule;
import :plan;

export namespace snug {

/// Takes a warning, or something else that a user should know.
using Notice = std::function<void(const std::string&)>;

/// A plan in its arena, which ends with the threads' scratch.
struct Layout {
  const Problem& problem;
  const Plan& plan;
  Bytes arena;
  Bytes thread_scratch;
};

/// Of rows that vary in length.
struct Positions {
  Index computed = 0;
  Index padded = 0;  ///< those that no row fills
};

struct Evaluation {
  double loss = 0;
  std::optional<double> accuracy;
  std::optional<double> perplexity;
  Index samples = 0;
  Positions positions;
  std::optional<double> rmse;  ///< of a regression, in the target's units
  std::optional<double> r2;    ///< likewise, over a run's own validation data whose targets vary
};

/// A run's samples, as it has split them.
struct DataReport {
  Index samples = 0;
  Index held_out = 0;
  /// The validation's accuracy, or its RMSE, for a guess that takes no look at the inputs.
  std::optional<double> baseline;
  Index unscored_classes = 0;  ///< that only the training samples have
};

struct UpdateReport {
  Index step = 0;
  Index total_steps = 0;
  Index epoch = 0;
  Index samples = 0;
  Index counted = 0;  ///< the targets that are not ignored
  Positions positions;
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
  std::optional<Evaluation> validation;  ///< the latest, or the best if the run keeps that
  Index validation_step = 0;
  Positions positions;  ///< of the updates that this process made
  std::optional<double> starting_validation_loss;
  std::optional<Index> best_step;  ///< the update with the lowest validation loss
  bool keeps_best = false;
  bool ended_early = false;  ///< by its patience
  Index truncated_rows = 0;
  Index left_out_rows = 0;  ///< those that truncation left with no target
  Counters counters;        ///< as the executor counted them, for one micro-batch
  bool stopped = false;
};

struct EvalReport {
  Evaluation result;
  std::optional<Index> step;  ///< of the weights, if their file tells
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

/// Rounds for people: "12.5 ms".
std::string format_seconds(double seconds);
std::string to_text(const Evaluation& evaluation);
std::string to_text(const TrainReport& run);
std::string to_text(const EvalReport& evaluation);

std::string to_json(const UpdateReport& update);
std::string to_json(const TrainReport& run);
std::string to_json(const EvalReport& evaluation);
std::string to_json(const GenerationReport& generation);

}  // namespace snug
