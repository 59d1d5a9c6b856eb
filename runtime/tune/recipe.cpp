module;
#include <boost/json.hpp>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

module snug.tune;

import snug.json;
import snug.snapshots;
import :draft;
import :recipe;

namespace snug {
namespace {

namespace fs = std::filesystem;

/// A dry run may have put in a file for another model, with which no snapshot could go on.
std::string text_to_resume(const fs::path& file) {
  std::string text = config::read_run_file(file);
  const fs::path folder = file.parent_path();
  const auto trained = config::trained_run_file(folder);
  const auto model_in = [](const std::string& run) {
    return json::parse(run)["model"].object_text();
  };
  const bool is_replaced = !snapshot_files(staging_in(folder)).empty();
  return trained && !is_replaced && model_in(*trained) != model_in(text) ? *trained : text;
}

/// A whole number is a position, as in a run file.
std::string column_json(const std::string& column) {
  const std::size_t digits = column.starts_with('-') ? 1 : 0;
  const bool is_position =
      column.size() > digits && column.find_first_not_of("0123456789", digits) == std::string::npos;
  return is_position ? column : boost::json::serialize(column);
}

}  // namespace

std::unique_ptr<Recipe> recipe_for(const TuneOptions& options) {
  return options.model == "mlp" ? table_recipe() : language_recipe();
}

bool resumes_file(const TuneOptions& options) {
  return options.training.resume && fs::exists(options.out / config::own_run_name);
}

Draft start_draft(const TuneOptions& options, const Recipe& recipe) {
  const fs::path file = options.out / config::own_run_name;
  const json::Field given = json::parse("{}", {.overrides = options.overrides});
  if (given.has("output") && given["output"].has("dir"))
    throw InputError("the output folder is named by --out, and not by output.dir");

  std::vector<std::string> settings = recipe.settings(options);
  settings.push_back(config::path_setting("data.path", options.data));
  if (options.target) settings.push_back("data.target=" + column_json(*options.target));
  if (options.budget) settings.push_back("memory.budget=" + *options.budget);
  settings.emplace_back("output.dir=.");
  settings.insert(settings.end(), options.overrides.begin(), options.overrides.end());

  if (resumes_file(options))
    return in_context(file.string(), [&] { return Draft(file, text_to_resume(file), settings); });
  Draft draft(file, R"({"model": {}, "data": {}, "train": {}, "optimizer": {}})", settings);
  draft.set_default("output.keep_snapshots", "1");
  return draft;
}

}  // namespace snug
