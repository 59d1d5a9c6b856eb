module;
#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <format>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <variant>

module snug.jobs;

import snug.os;
import snug.snapshots;
import snug.trainer;
import :output;

namespace snug {
namespace {

namespace fs = std::filesystem;

fs::path config_in(const fs::path& folder) { return folder / "config.json"; }

Bytes free_bytes(const fs::path& folder) {
  return static_cast<Bytes>(std::min<std::uintmax_t>(fs::space(folder).available, INT64_MAX));
}

bool has_bytes(const fs::path& file) {
  std::error_code error;
  return fs::file_size(file, error) > 0 && !error;
}

/// The bytes of the whole lines that go up to update `step`.
Bytes metrics_through(const fs::path& file, Index step) {
  Bytes kept = 0;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line) && !lines.eof(); kept += std::ssize(line) + 1)
    if (number_between(line, R"({"step":)", ",").value_or(step + 1) > step) break;
  return kept;
}

}  // namespace

Output::Output(const config::Run& run, TrainOptions options, const Listener& listener)
    : run_(run), options_(options), listener_(listener) {
  if (options.resume && !run.output.dir)
    throw InputError("--resume needs output.dir, the folder that holds the snapshots");
  if (!run.output.dir || !fs::exists(*run.output.dir)) return;
  if (holds_starting_model(run.model, *run.output.dir))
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
  publish_staged(folder, transformer() != nullptr);
  if (options_.resume) find_snapshot();
  if (snapshot_) return;
  if (!options_.overwrite) require_nothing_lost();
  if (has_model() || first_companion()) folder_ = staging_in(folder);
}

void Output::find_snapshot() {
  snapshot_ = newest_snapshot(folder_, listener_.notice);
  std::optional<Snapshot> staged = newest_snapshot(staging_in(folder_), listener_.notice);
  if (!staged) return;
  // The run that was to replace the other may have been a mistake, so the config decides.
  const config::Settings now = config::settings_of(run_);
  const auto distance = [&](const Snapshot& snapshot) {
    return std::ranges::count_if(
        config::differences(snapshot.settings, now), [&](const config::Difference& each) {
          return now.contains(each.key) && snapshot.settings.contains(each.key);
        });
  };
  if (snapshot_ && distance(*snapshot_) < distance(*staged)) return;
  if (snapshot_)
    listener_.notice(
        "going on with the run that is to replace the earlier results; to go back to those, "
        "remove " +
        staging_in(folder_).string());
  snapshot_ = std::move(staged);
  folder_ = staging_in(folder_);
}

bool Output::has_model() const {
  return has_bytes(weights_in(*run_.output.dir)) || !snapshot_files(*run_.output.dir).empty();
}

std::optional<fs::path> Output::first_companion() const {
  if (transformer() != nullptr)
    for (const fs::path& file : companion_files(*run_.output.dir))
      if (has_bytes(file)) return file;
  return std::nullopt;
}

void Output::require_nothing_lost() const {
  const fs::path& folder = *run_.output.dir;
  const bool trained = has_model() || !snapshot_files(staging_in(folder)).empty();
  if (options_.resume && trained)
    throw InputError(folder.string() +
                     " holds an earlier run's results, but no whole snapshot to resume from; pass "
                     "--overwrite to start again");
  // Metrics alone are what a kill before the first snapshot leaves.
  if (!options_.resume && (trained || has_bytes(metrics_in(folder))))
    throw InputError(folder.string() +
                     " holds an earlier run's results; pass --resume to go on with it or "
                     "--overwrite to replace it, or choose another output.dir");
  if (const auto file = first_companion())
    throw InputError(
        file->string() +
        " would be replaced or removed; pass --overwrite, or choose another output.dir");
}

void Output::require_room() const {
  const auto [snapshot, base, model, at_once] = footprint_;
  if (const auto most = largest_file(); most && *most < std::max(snapshot, model))
    throw InputError(std::format("the run writes a file of {}, but ulimit -f allows only {}",
                                 format_bytes(std::max(snapshot, model)), format_bytes(*most)));
  // A snapshot stays until the next is whole, but older ones can make room.
  const Index kept = std::ssize(snapshot_files(folder_));
  const Index more = std::max<Index>(std::max<Index>(at_once, kept > 0 ? 2 : 1) - kept, 0);
  const Bytes needed = model + more * snapshot;
  if (const Bytes free = free_bytes(folder_); free < needed)
    throw InputError(std::format(
        "the run needs {} in {} for its weights and snapshots, but only {} is free on that disk; "
        "make room, or choose another output.dir",
        format_bytes(needed), run_.output.dir->string(), format_bytes(free)));
}

std::optional<Snapshot> Output::take_snapshot() { return std::exchange(snapshot_, std::nullopt); }

void Output::begin(Index step, const Footprint& footprint) {
  if (!writes()) return;
  if (!lock_) {
    File::create_folder(folder_);
    options_.resume = false;  // whatever is there now, another run put there
    claim();
  }
  File::create_folder(folder_);
  for (const auto& [ignored, file] : snapshot_files(folder_, ".partial")) fs::remove(file);
  footprint_ = footprint;
  require_room();
  if (step == 0) fs::remove_all(staging_in(*run_.output.dir));
  File::create_folder(snapshots_in(folder_));
  for (const auto& [later, file] : snapshot_files(folder_))
    if (later > step) fs::rename(file, file.string() + ".damaged");
  File::replace(record_in(folder_), [&](File& file) { file.append(config::record_of(run_)); });
  metrics_ = File::create(metrics_in(folder_), metrics_through(metrics_in(folder_), step));
  listener_.writes_metrics(metrics_in(folder_));
}

void Output::record(const UpdateReport& update) {
  if (metrics_) metrics_->append(to_json(update) + "\n");
}

fs::path Output::save(const TrainerCore& trainer, const config::Settings& settings,
                      const Validations& validations) {
  if (!writes()) return {};
  File::create_folder(snapshots_in(folder_));  // it may have been moved or removed
  fs::path file = snapshot_in(folder_, trainer.progress().step);
  const FrozenBase* base = trainer.base();
  // A quantised base whose file was written over is lost, but the adapter need not be.
  const bool holds_base = base != nullptr && !base->outlasts(file) && trainer.has_originals();
  if (holds_base)
    listener_.notice(
        std::format("the base in {} has moved or changed, so this snapshot holds it too",
                    base->record.folder.string()));
  const Bytes needed = footprint_.snapshot + (holds_base ? footprint_.base : 0) + footprint_.model;
  for (auto files = snapshot_files(folder_); files.size() > 1 && free_bytes(folder_) < needed;)
    if (const auto oldest = files.extract(std::prev(files.end())); oldest.key() != best_step_)
      fs::remove(oldest.mapped());
  metrics_->sync();  // a snapshot vouches for the lines up to its step
  trainer.write_snapshot(file, settings, holds_base ? nullptr : base, validations);
  if (run_.train.keeps_best && validations.best) keep_as_best(validations.best_step);
  return file;
}

void Output::drop_old_snapshots() const {
  if (!writes()) return;
  for (Index count = 0; const auto& [step, file] : snapshot_files(folder_))
    if (++count > run_.output.keep_snapshots && step != best_step_) fs::remove(file);
}

bool Output::keep_as_best(Index step) {
  if (!fs::exists(snapshot_in(folder_, step))) return false;
  best_step_ = step;
  return true;
}

void Output::save_model(TrainerCore& trainer) const {
  if (!writes()) return;
  if (best_step_ && best_step_ != trainer.progress().step)
    trainer.revert_to(snapshot_in(folder_, *best_step_));
  trainer.save_model(folder_, base_files_);
  publish_staged(*run_.output.dir, transformer() != nullptr);
}

}  // namespace snug
