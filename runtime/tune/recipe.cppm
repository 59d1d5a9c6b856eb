// What differs between the jobs of `snug tune`. Each recipe is a file of its own.
module;
#include <memory>
#include <optional>
#include <string>
#include <vector>

module snug.tune:recipe;

import snug.tune;
import :draft;

namespace snug {

class Recipe {
 public:
  virtual ~Recipe() = default;

  /// The options' model and the format of their data, as overrides of the run file.
  virtual std::vector<std::string> settings(const TuneOptions& options) const = 0;
  /// Chooses each key that the draft leaves open, and returns the data as that run will have it.
  /// The budget has no say in them.
  virtual Inspection complete(Draft& draft, const Notice& notice) const = 0;
  /// Sets the preview's `task` and `try_it`.
  virtual void describe(const config::Run& run, TunePreview& preview) const = 0;
  /// May add to the report of a finished run. It starts nothing while more than `most_resident`
  /// bytes are in use.
  virtual void demonstrate(const config::Run& /*run*/, Bytes /*most_resident*/,
                           TuneReport& /*report*/) const {}
};

// The first three are for data in that format, or for none in the one that the run names.
std::unique_ptr<Recipe> language_recipe(std::optional<config::Source::Format> format);
std::unique_ptr<Recipe> classifier_recipe(std::optional<config::Source::Format> format);
std::unique_ptr<Recipe> embedding_recipe(std::optional<config::Source::Format> format);
std::unique_ptr<Recipe> table_recipe();
/// Tells the job from the model and the data.
std::unique_ptr<Recipe> recipe_for(const TuneOptions& options);

/// The command that applies the run's result to `inputs`.
std::string predict_command(const config::Run& run, const std::string& inputs);

/// Whether the run goes on with the choices in `out`/run.json, and makes none anew.
bool resumes_file(const TuneOptions& options);

/// The options as keys of that file.
Draft start_draft(const TuneOptions& options, const Recipe& recipe);

}  // namespace snug
