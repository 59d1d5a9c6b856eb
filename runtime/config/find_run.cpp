// The run behind a folder: the one that wrote it, or one that only applies its model.
module;
#include <boost/json.hpp>
#include <filesystem>
#include <format>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <variant>
#include <vector>

module snug.config;

import snug.hub;

namespace snug::config {
namespace {

namespace fs = std::filesystem;

struct SavedRun {
  Path file;
  std::string text;
};

std::optional<SavedRun> saved_run(const Path& folder) {
  const bool has_record = has_file(folder, record_name);
  if (!has_record && !has_file(folder, own_run_name)) return std::nullopt;
  const Path file = folder / (has_record ? record_name : own_run_name);
  std::string text = read_run_file(file);
  return in_context(file.string(), [&]() -> std::optional<SavedRun> {
    const Field root = json::parse(text, {folder});
    if (has_record) return SavedRun{root["file"].path(), root["run"].object_text()};
    // A run file may just lie beside the model that it starts from.
    const Field dir = root["output"]["dir"];
    std::error_code absent;
    if (!dir.is(json::Kind::String) || !fs::equivalent(dir.path(), folder, absent))
      return std::nullopt;
    return SavedRun{file, std::move(text)};
  });
}

Run run_of_output(const Path& folder, const SavedRun& saved, std::span<const std::string> overrides,
                  bool reads_data) {
  std::vector settings{path_setting("output.dir", folder)};
  const Field model = json::parse(saved.text, {saved.file.parent_path()})["model"];
  const bool stands_alone =
      model["type"].is("transformer") && !reads_data && has_file(folder, "config.json");
  if (stands_alone) {
    settings.insert(settings.end(), {path_setting("model.path", folder), "model.weights=null"});
    if (model["lora"]["path"])
      settings.push_back(path_setting("model.lora.path", folder / "adapter"));
  }
  settings.insert(settings.end(), overrides.begin(), overrides.end());
  Run run = parse_run(saved.text, saved.file, settings);
  if (std::error_code absent; stands_alone && model["path"].is(json::Kind::String) &&
                              fs::is_directory(model["path"].path(), absent))
    run.model.trained_on = model["path"].path();
  // The folder's weights have that adapter merged in.
  if (auto* transformer = std::get_if<Transformer>(&run.model.family); transformer && stands_alone)
    transformer->adapter.start.reset();
  return run;
}

Run run_of_model(const Path& folder, std::span<const std::string> overrides) {
  if (!has_file(folder, "config.json"))
    throw InputError(std::format(
        "{} has neither a model's config.json nor a record of its run; name the run file instead",
        folder.string()));
  std::vector settings{path_setting("model.path", folder)};
  settings.insert(settings.end(), overrides.begin(), overrides.end());
  return read_model_run(json::parse(R"({"model": {"type": "transformer"}})", {"", settings}));
}

}  // namespace

std::string path_setting(const std::string& key, const Path& path) {
  return key + "=" + boost::json::serialize(boost::json::string(fs::absolute(path).native()));
}

std::string record_of(const Run& run) {
  const Path place = fs::proximate(fs::absolute(run.file).parent_path(), *run.output.dir);
  const boost::json::string file((place / run.file.filename()).native());
  return std::format("{{\"file\":{},\"run\":{}}}\n", serialize(file), run.document);
}

std::optional<std::string> trained_run_file(const Path& folder) {
  if (!has_file(folder, record_name)) return std::nullopt;
  const std::optional<SavedRun> saved = saved_run(folder);
  if (std::error_code absent; !fs::equivalent(saved->file, folder / own_run_name, absent))
    return std::nullopt;
  return saved->text;
}

Run find_run(const Path& name, std::span<const std::string> overrides, bool reads_data) {
  std::error_code absent;
  if (!fs::is_directory(name, absent) && (fs::exists(name, absent) || name.extension() == ".json"))
    return load_run(name, overrides);
  const Path folder = hub::locate(name).path;
  const std::optional<SavedRun> saved = saved_run(folder);
  return saved ? run_of_output(folder, *saved, overrides, reads_data)
               : run_of_model(folder, overrides);
}

}  // namespace snug::config
