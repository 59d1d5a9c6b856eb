// What an output folder holds.
module;
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

module snug.trainer:output_folder;

import snug.config;
import :jobs;
import :snapshot;

namespace snug {

/// The number between `before` and `after` at the start of `text`.
std::optional<Index> number_between(std::string_view text, std::string_view before,
                                    std::string_view after);

/// By step, the newest first.
std::multimap<Index, std::filesystem::path, std::greater<>> snapshot_files(
    const std::filesystem::path& folder, std::string_view extension = ".safetensors");

/// The newest whole one, of those past update `after`. It warns of each damaged one on the way.
std::optional<Snapshot> newest_snapshot(const std::filesystem::path& folder,
                                        const Listener& listener, std::optional<Index> after = {});

/// Every file and folder that a run may write there.
std::vector<std::filesystem::path> results_in(const std::filesystem::path& folder);

/// If the run in the staging folder is whole, gives it the place of the earlier results. A call
/// that a kill cuts short is finished by the next.
void publish_staged(const std::filesystem::path& folder, bool with_companions);

/// The weights in the run's output folder that have come furthest, if it has any.
std::optional<std::filesystem::path> trained_weights(const config::Run& run,
                                                     const Listener& listener);

/// Those, or else the model's starting ones. Throws InputError if they would be random.
std::optional<std::filesystem::path> latest_weights(const config::Run& run,
                                                    const Listener& listener);

}  // namespace snug
