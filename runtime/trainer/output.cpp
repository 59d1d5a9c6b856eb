module;
#include <charconv>
#include <filesystem>
#include <format>
#include <fstream>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <variant>
#include <vector>

module snug.trainer;

import snug.config;
import snug.data;
import snug.executor;
import snug.memory;
import snug.ranks;
import snug.report;
import :model_folder;
import :output;

namespace snug {
namespace {

namespace fs = std::filesystem;

fs::path config_in(const fs::path& folder) { return folder / "config.json"; }

bool same_file(const fs::path& a, const fs::path& b) {
  std::error_code absent;
  return fs::equivalent(a, b, absent);
}

/// Whether `model` is a folder, some of whose files are those of `folder` or links to them.
bool has_files_in(const fs::path& model, const fs::path& folder) {
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(model, absent))
    if (same_file(fs::canonical(entry.path(), absent).parent_path(), folder)) return true;
  return false;
}

bool has_bytes(const fs::path& file) {
  std::error_code error;
  return fs::file_size(file, error) > 0 && !error;
}

/// The number between `before` and `after` at the start of `text`.
std::optional<Index> number_in(std::string_view text, std::string_view before,
                               std::string_view after) {
  if (!text.starts_with(before)) return std::nullopt;
  Index number = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data() + before.size(), last, number);
  const bool found = error == std::errc{} && std::string_view(end, last).starts_with(after);
  return found ? std::optional(number) : std::nullopt;
}

/// By step, the newest first.
std::multimap<Index, fs::path, std::greater<>> snapshot_files(
    const fs::path& folder, std::string_view extension = ".safetensors") {
  std::multimap<Index, fs::path, std::greater<>> files;
  if (!fs::exists(snapshots_in(folder))) return files;
  for (const fs::directory_entry& entry : fs::directory_iterator(snapshots_in(folder))) {
    const fs::path& path = entry.path();
    const auto step = number_in(path.filename().string(), "step-", ".safetensors");
    if (step && path.extension() == extension) files.emplace(*step, path);
  }
  return files;
}

/// The bytes of the whole lines that go up to update `step`.
Bytes metrics_through(const fs::path& file, Index step) {
  Bytes kept = 0;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line) && !lines.eof(); kept += std::ssize(line) + 1)
    if (number_in(line, R"({"step":)", ",").value_or(step + 1) > step) break;
  return kept;
}

}  // namespace

fs::path weights_in(const fs::path& folder) { return folder / "model.safetensors"; }
fs::path metrics_in(const fs::path& folder) { return folder / "metrics.jsonl"; }
fs::path snapshots_in(const fs::path& folder) { return folder / "snapshots"; }

std::optional<fs::path> latest_weights(const config::Run& run, const Listener& listener) {
  if (run.output.dir) {
    fs::path weights = weights_in(*run.output.dir);
    const auto snapshots = snapshot_files(*run.output.dir);
    fs::path newest = snapshots.empty() ? weights : snapshots.begin()->second;
    if (fs::exists(weights) && fs::last_write_time(weights) >= fs::last_write_time(newest))
      return weights;
    if (!snapshots.empty()) {
      listener.notice("using the weights of " + newest.string());
      return newest;
    }
  }
  listener.notice(
      "found no trained weights in an output folder; using the model's starting weights" +
      (run.model.weights ? " from " + run.model.weights->string() : ", which are random"));
  return run.model.weights;
}

Output::Output(const config::Run& run, TrainOptions options, const Listener& listener)
    : run_(run), options_(options), listener_(listener) {
  if (options.resume && !run.output.dir)
    throw InputError("--resume needs output.dir, the folder that holds the snapshots");
  if (!run.output.dir || !fs::exists(*run.output.dir)) return;
  for (const auto& start :
       {run.model.weights, transformer() ? transformer()->folder : std::nullopt})
    if (start && has_files_in(*start, *run.output.dir))
      throw InputError(
          "output.dir holds the model to start from, whose files would be replaced; "
          "choose another");
  if (transformer() != nullptr && same_file(run.file, config_in(*run.output.dir)))
    throw InputError(
        "the model's config.json would replace the run file; choose another output.dir");
  claim();
  std::error_code absent;
  const fs::path start = fs::canonical(run.model.weights.value_or(""), absent);
  if (!snapshot_ && same_file(start.parent_path(), snapshots_in(*run.output.dir)))
    throw InputError(
        "model.weights is a snapshot in output.dir, which a new run would remove; copy "
        "it elsewhere, or choose another output.dir");
}

const config::Transformer* Output::transformer() const {
  return std::get_if<config::Transformer>(&run_.model.family);
}

void Output::claim() {
  const fs::path& folder = *run_.output.dir;
  lock_ = File::lock_folder(folder);
  if (!lock_)
    throw InputError(folder.string() + " is in use by another run; choose another output.dir");
  if (options_.resume) {
    for (const auto& [step, file] : snapshot_files(folder)) {
      try {
        snapshot_ = read_snapshot(file);
        return;
      } catch (const DamagedSnapshot& damage) {
        listener_.notice(std::string("warning: passing over a snapshot: ") + damage.what());
      }
    }
  }
  if (!options_.overwrite) require_nothing_lost();
}

void Output::require_nothing_lost() const {
  const fs::path& folder = *run_.output.dir;
  const bool trained = has_bytes(weights_in(folder)) || !snapshot_files(folder).empty();
  if (options_.resume && trained)
    throw InputError(folder.string() +
                     " holds an earlier run's results, but no whole snapshot to resume from; pass "
                     "--overwrite to start again");
  // Metrics alone are what a kill before the first snapshot leaves.
  if (!options_.resume && (trained || has_bytes(metrics_in(folder))))
    throw InputError(folder.string() +
                     " holds an earlier run's results; pass --resume to go on with it or "
                     "--overwrite to replace it, or choose another output.dir");
  if (!transformer()) return;
  for (const fs::path& file : companion_files(folder))
    if (has_bytes(file))
      throw InputError(
          file.string() +
          " would be replaced or removed; pass --overwrite, or choose another output.dir");
}

std::optional<Snapshot> Output::take_snapshot() { return std::exchange(snapshot_, std::nullopt); }

void Output::begin(Index step) {
  if (!run_.output.dir) return;
  const fs::path& folder = *run_.output.dir;
  if (!lock_) {
    File::create_folder(folder);
    options_.resume = false;  // whatever is there now, another run put there
    claim();
  }
  File::create_folder(snapshots_in(folder));
  // Were this run killed, the replaced run's weights would pass for its own.
  if (step == 0 && !same_file(weights_in(folder), run_.model.weights.value_or(""))) {
    fs::remove(weights_in(folder));
    if (transformer())
      for (const fs::path& file : companion_files(folder))
        if (fs::exists(file.parent_path() / ".")) fs::remove(file);
  }
  for (const auto& [ignored, file] : snapshot_files(folder, ".partial")) fs::remove(file);
  for (const auto& [later, file] : snapshot_files(folder)) {
    if (step == 0)
      fs::remove(file);
    else if (later > step)
      fs::rename(file, file.string() + ".damaged");
  }
  metrics_ = File::create(metrics_in(folder), metrics_through(metrics_in(folder), step));
}

void Output::record(const UpdateReport& update) {
  if (metrics_) metrics_->append(to_json(update) + "\n");
}

void Output::save(Snapshot snapshot, const data::Metadata& shared, const Graph& graph,
                  const Executor& executor, Ranks& ranks) {
  if (!run_.output.dir) return;
  metrics_->sync();  // a snapshot vouches for the lines up to its step
  snapshot.file = snapshots_in(*run_.output.dir) /
                  std::format("step-{:08}.safetensors", snapshot.progress.step);
  write_snapshot(snapshot, shared, graph, executor, &ranks);
  for (Index count = 0; const auto& [step, file] : snapshot_files(*run_.output.dir))
    if (++count > run_.output.keep_snapshots) fs::remove(file);
}

void Output::save_model(const data::Metadata& metadata, const Graph& graph,
                        const Executor& executor) const {
  if (!run_.output.dir) return;
  const fs::path& folder = *run_.output.dir;
  data::write_safetensors(weights_in(folder),
                          transformer()
                              ? complete_model_folder(folder, *transformer(), graph, executor)
                              : tensors_to_save(graph, executor, Contents::Weights),
                          metadata);
}

}  // namespace snug
