// What an output folder holds.
module;
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

export module snug.snapshots:output_folder;

import snug.config;
import snug.report;
import :snapshot;

export namespace snug {

/// The files of an output folder.
std::filesystem::path weights_in(const std::filesystem::path& folder);
std::filesystem::path metrics_in(const std::filesystem::path& folder);
std::filesystem::path record_in(const std::filesystem::path& folder);
std::filesystem::path snapshots_in(const std::filesystem::path& folder);
/// Where a run that replaces those writes, until it is whole.
std::filesystem::path staging_in(const std::filesystem::path& folder);

bool is_output_folder(const std::filesystem::path& path);
/// `weights` are a file, or their folder.
std::filesystem::path folder_of(const std::filesystem::path& weights);

bool same_file(const std::filesystem::path& a, const std::filesystem::path& b);
/// Whether saving a model there would replace files of the model folder that the run starts from.
bool holds_starting_model(const config::Model& model, const std::filesystem::path& folder);

/// The number between `before` and `after` at the start of `text`.
std::optional<Index> number_between(std::string_view text, std::string_view before,
                                    std::string_view after);

std::filesystem::path snapshot_in(const std::filesystem::path& folder, Index step);

/// By step, the newest first.
std::multimap<Index, std::filesystem::path, std::greater<>> snapshot_files(
    const std::filesystem::path& folder, std::string_view extension = ".safetensors");

/// The newest whole one, of those past update `after`. It warns of each damaged one on the way.
std::optional<Snapshot> newest_snapshot(const std::filesystem::path& folder, const Notice& notice,
                                        std::optional<Index> after = {});

/// Every file and folder that a run may write there.
std::vector<std::filesystem::path> results_in(const std::filesystem::path& folder);

/// If the run in the staging folder is whole, gives it the place of the earlier results. A call
/// that a kill cuts short is finished by the next.
void publish_staged(const std::filesystem::path& folder, bool with_companions);

/// The weights in the run's output folder that have come furthest, or that are the best of a run
/// that keeps those, if it has any.
std::optional<std::filesystem::path> trained_weights(const config::Run& run, const Notice& notice);

/// The model's starting weights, which it says are used for lack of those.
std::optional<std::filesystem::path> untrained_weights(const config::Run& run,
                                                       const Notice& notice);

/// Those, or else the model's starting ones. Throws InputError if they would be random.
std::optional<std::filesystem::path> latest_weights(const config::Run& run, const Notice& notice);

/// If `weights` are the model in the run's output folder, the whole snapshot of the same update and
/// model. That has an adapter apart from its base.
std::optional<std::filesystem::path> snapshot_behind(const config::Run& run,
                                                     const std::filesystem::path& weights);

/// That snapshot in place of `weights`, if the run has an adapter and is quantised. Quantising a
/// merged weight would round the adapter too, and give another model than the run trained.
std::optional<std::filesystem::path> unmerged_if_quantized(
    const config::Run& run, const std::optional<std::filesystem::path>& weights,
    const Notice& notice);

}  // namespace snug
