module;
#include <boost/json.hpp>
#include <cstddef>
#include <filesystem>
#include <format>
#include <memory>
#include <optional>
#include <string>
#include <vector>

module snug.tune;

import snug.datasets;
import snug.hub;
import snug.images;
import snug.json;
import snug.snapshots;
import :draft;
import :recipe;

namespace snug {
namespace {

namespace fs = std::filesystem;
using Format = config::Source::Format;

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
  if (options.model == "mlp") return table_recipe();
  const fs::path file = options.out / config::own_run_name;
  const json::Field given = in_context(file.string(), [&] {
    return json::parse(resumes_file(options) ? text_to_resume(file) : "{}",
                       {.overrides = options.overrides});
  });
  const json::Field keys = given["data"];
  const auto encoding = keys["encoding"] ? std::optional(keys["encoding"].string()) : std::nullopt;
  const OwnFiles own{file, options.model, options.out};
  // The data is checked first, since the model may take long to download.
  std::optional<Format> format;
  if (!keys["format"])
    format = data::holds_images(options.data) ? Format::Images
                                              : text_format_of(options.data, encoding, own);
  const Format read_as =
      format.value_or(keys["format"].is("csv") ? Format::CsvRows : Format::Jsonl);

  std::optional<config::ModelTask> task;
  if (const json::Field named = given["model"]["task"])
    named.choose(task.emplace(), {"language", "classify", "embed"});
  else if (options.target || keys["target"] || format == Format::Images)
    task = config::ModelTask::Classify;
  else if (!resumes_file(options) && !keys["format"].is("text") && !keys["format"].is("images"))
    task = task_of_rows(options.data, read_as, encoding, own);
  if (!task) task = config::usual_task(hub::locate(options.model, {}, hub::Part::Description).path);
  if (task == config::ModelTask::Language) return language_recipe(format);
  if (format == Format::Text) {
    std::vector<std::string> columns;
    if (options.target) columns.push_back(*options.target);
    format = require_rows(options.data, columns, encoding, own);
    if (!task) task = task_of_rows(options.data, *format, encoding, own);
  }
  return task == config::ModelTask::Embed ? embedding_recipe(format) : classifier_recipe(format);
}

std::string predict_command(const config::Run& run, const std::string& inputs) {
  return std::format("snug predict {} {}", shell_word(run.file.parent_path().native()), inputs);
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
