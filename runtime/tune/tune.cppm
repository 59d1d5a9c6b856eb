// From a model and a file of data to a run file, which then trains as any other does.
module;
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

export module snug.tune;

export import snug.commands;
import snug.ranks;

export namespace snug {

struct TuneOptions {
  std::string model;  ///< a folder, a hub name, or "mlp"
  std::filesystem::path data;
  std::filesystem::path out;
  std::optional<std::string> budget;
  std::optional<std::string> target;  ///< a column's name or number
  bool full = false;                  ///< trains every weight, and not LoRA's adapters
  /// Of the run file. The other choices follow from them.
  std::vector<std::string> overrides;
  TrainOptions training;
  Recordings recordings;
};

/// The held-out score of a guess that takes no look at the inputs.
struct Baseline {
  bool is_rmse = false;  ///< else it is an accuracy
  double score = 0;
  std::string guess;  ///< as in "against 50% for ..."
};

/// What is known before the first update.
struct TunePreview {
  std::filesystem::path file;
  std::string task;    ///< as in "to predict ...", or empty
  std::string try_it;  ///< a command that uses the result
  Inspection data;     ///< with one row, if it is text
  std::optional<Baseline> baseline;
  bool has_lora = false;
  Arithmetic arithmetic = Arithmetic::Float32;
  Index trained_weights = 0;
  Index updates = 0;  ///< at most
  double seconds = 0;
};

struct TuneReport {
  /// To the prompt of the preview's row.
  struct Answers {
    std::string before;
    std::string after;
  };

  TunePreview preview;
  TrainReport training;
  std::optional<Answers> answers;
};

/// `previewed` is called once the run is planned and its file is written, before `planned`.
TuneReport tune_run(const TuneOptions& options, Ranks& ranks, const Listener& listener,
                    const std::function<void(const TunePreview&)>& previewed);

std::string to_text(const TunePreview& preview);
/// What follows the report of its training.
std::string to_text(const TuneReport& report);
std::string to_json(const TuneReport& report);

}  // namespace snug
