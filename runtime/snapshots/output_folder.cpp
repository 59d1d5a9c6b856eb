module;
#include <charconv>
#include <filesystem>
#include <format>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <variant>
#include <vector>

module snug.snapshots;

namespace snug {
namespace {

namespace fs = std::filesystem;

/// Leaves whatever else a user keeps there.
void remove_results(const fs::path& folder, bool with_companions) {
  fs::remove(weights_in(folder));
  fs::remove(record_in(folder));
  for (const char* extension : {".safetensors", ".partial"})
    for (const auto& [step, file] : snapshot_files(folder, extension)) fs::remove(file);
  if (!with_companions) return;
  for (const fs::path& file : companion_files(folder)) fs::remove(file);
  if (std::error_code not_empty; fs::is_directory(fs::symlink_status(folder / "adapter")))
    fs::remove(folder / "adapter", not_empty);
}

/// Replaces files of the same names, and merges folders.
void move_contents(const fs::path& from, const fs::path& to, const fs::path& except) {
  File::create_folder(to);
  for (const fs::path& path : std::vector<fs::path>(fs::directory_iterator(from), {})) {
    if (fs::is_directory(path))
      move_contents(path, to / path.filename(), except);
    else if (path != except)
      fs::rename(path, to / path.filename());
  }
}

std::optional<fs::path> furthest_in(const fs::path& folder, bool keeps_best, const Notice& notice) {
  fs::path weights = weights_in(folder);
  const bool has_weights = fs::exists(weights);
  if (snapshot_files(folder).empty()) return has_weights ? std::optional(weights) : std::nullopt;
  const auto step = has_weights ? step_of(data::open_safetensors(weights).metadata) : std::nullopt;
  const std::optional<Snapshot> snapshot = newest_snapshot(folder, notice, step);
  if (!snapshot) return weights;
  fs::path file = snapshot->file;
  if (const Validations& past = snapshot->validations;
      past.best && (keeps_best || snapshot->settings.contains("train.keep"))) {
    if (step == past.best_step) return weights;
    if (fs::exists(snapshot_in(folder, past.best_step))) file = snapshot_in(folder, past.best_step);
  }
  if (step || !has_weights) notice("using the weights of " + file.string());
  return file;
}

/// Whether `model` is a folder, some of whose files are those of `folder` or links to them.
bool has_files_in(const fs::path& model, const fs::path& folder) {
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(model, absent))
    if (same_file(fs::canonical(entry.path(), absent).parent_path(), folder)) return true;
  return false;
}

}  // namespace

bool same_file(const fs::path& a, const fs::path& b) {
  std::error_code absent;
  return fs::equivalent(a, b, absent);
}

bool holds_starting_model(const config::Model& model, const fs::path& folder) {
  const auto* transformer = std::get_if<config::Transformer>(&model.family);
  if (model.weights && has_files_in(*model.weights, folder)) return true;
  if (transformer == nullptr) return false;
  const std::optional<fs::path>& adapter = transformer->adapter.start;
  return (transformer->folder && has_files_in(*transformer->folder, folder)) ||
         (adapter && same_file(adapter->parent_path(), folder / "adapter"));
}

bool is_output_folder(const fs::path& path) {
  std::error_code absent;
  return fs::exists(metrics_in(path), absent) &&
         (fs::exists(snapshots_in(path), absent) || fs::exists(weights_in(path), absent));
}

fs::path folder_of(const fs::path& weights) {
  return fs::is_directory(weights) ? weights : weights.parent_path();
}

fs::path weights_in(const fs::path& folder) { return folder / "model.safetensors"; }
fs::path metrics_in(const fs::path& folder) { return folder / "metrics.jsonl"; }
fs::path record_in(const fs::path& folder) { return folder / config::record_name; }
fs::path snapshots_in(const fs::path& folder) { return folder / "snapshots"; }
fs::path staging_in(const fs::path& folder) { return folder / "new-run.partial"; }

fs::path snapshot_in(const fs::path& folder, Index step) {
  return snapshots_in(folder) / std::format("step-{:08}.safetensors", step);
}

std::multimap<Index, fs::path, std::greater<>> snapshot_files(const fs::path& folder,
                                                              std::string_view extension) {
  std::multimap<Index, fs::path, std::greater<>> files;
  if (!fs::exists(snapshots_in(folder))) return files;
  for (const fs::directory_entry& entry : fs::directory_iterator(snapshots_in(folder))) {
    const fs::path& path = entry.path();
    const auto step = number_between(path.filename().string(), "step-", ".safetensors");
    if (step && path.extension() == extension) files.emplace(*step, path);
  }
  return files;
}

std::optional<Snapshot> newest_snapshot(const fs::path& folder, const Notice& notice,
                                        std::optional<Index> after) {
  for (const auto& [step, file] : snapshot_files(folder)) {
    if (after >= step) break;
    try {
      return read_snapshot(file);
    } catch (const DamagedSnapshot& damage) {
      notice(std::string("warning: passing over a snapshot: ") + damage.what());
    }
  }
  return std::nullopt;
}

std::optional<Index> number_between(std::string_view text, std::string_view before,
                                    std::string_view after) {
  if (!text.starts_with(before)) return std::nullopt;
  Index number = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data() + before.size(), last, number);
  const bool found = error == std::errc{} && std::string_view(end, last).starts_with(after);
  return found ? std::optional(number) : std::nullopt;
}

std::vector<fs::path> results_in(const fs::path& folder) {
  std::vector<fs::path> results = companion_files(folder);
  results.insert(results.end(), {weights_in(folder), metrics_in(folder), record_in(folder),
                                 snapshots_in(folder), staging_in(folder)});
  return results;
}

void publish_staged(const fs::path& folder, bool with_companions) {
  // The weights are written last and moved last, so they mark a whole run. The metrics move first,
  // so they mark that the earlier results are still there.
  const fs::path staged = staging_in(folder);
  if (!fs::exists(weights_in(staged))) return;
  if (fs::exists(metrics_in(staged))) {
    remove_results(folder, with_companions);
    fs::rename(metrics_in(staged), metrics_in(folder));
  }
  move_contents(staged, folder, weights_in(staged));
  fs::rename(weights_in(staged), weights_in(folder));
  fs::remove_all(staged);
}

std::optional<fs::path> trained_weights(const config::Run& run, const Notice& notice) {
  if (!run.output.dir) return std::nullopt;
  const fs::path staged = staging_in(*run.output.dir);
  if (fs::exists(weights_in(staged))) return weights_in(staged);
  if (!snapshot_files(staged).empty())
    notice("using the earlier results, since the run in " + staged.string() + " has not ended");
  return furthest_in(*run.output.dir, run.train.keeps_best, notice);
}

std::optional<fs::path> latest_weights(const config::Run& run, const Notice& notice) {
  if (auto trained = trained_weights(run, notice)) return trained;
  // A run that writes nothing, such as one on synthetic data, can only be meant to try the model.
  if (!run.model.weights && run.output.dir)
    throw InputError(std::format(
        "there are no trained weights in {}, and random ones would give nonsense; train first, or "
        "pass --weights",
        run.output.dir->string()));
  return untrained_weights(run, notice);
}

std::optional<fs::path> snapshot_behind(const config::Run& run, const fs::path& weights) {
  if (!run.output.dir || weights != weights_in(*run.output.dir)) return std::nullopt;
  const std::optional<Index> step = step_of(data::open_safetensors(weights).metadata);
  try {
    Snapshot snapshot = read_snapshot(snapshot_in(*run.output.dir, step.value_or(0)));
    config::Settings now = config::settings_of(run);
    for (config::Settings* each : {&now, &snapshot.settings}) each->erase("model.quantize");
    require_same_model(snapshot, now);
    return snapshot.file;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::optional<fs::path> unmerged_if_quantized(const config::Run& run,
                                              const std::optional<fs::path>& weights,
                                              const Notice& notice) {
  const auto* model = std::get_if<config::Transformer>(&run.model.family);
  if (!run.model.quantize || model == nullptr || !model->lora || !run.output.dir ||
      weights != weights_in(*run.output.dir))
    return weights;
  if (auto snapshot = snapshot_behind(run, *weights)) return snapshot;
  notice(
      "warning: the run has no usable snapshot of these weights, so the merged weights are "
      "quantised, and round the adapter's change too");
  return weights;
}

std::optional<fs::path> untrained_weights(const config::Run& run, const Notice& notice) {
  if (run.file.empty()) return run.model.weights;  // the model itself was named
  notice("found no trained weights in an output folder; using the model's starting weights" +
         (run.model.weights ? " from " + run.model.weights->string() : ", which are random"));
  return run.model.weights;
}

}  // namespace snug
