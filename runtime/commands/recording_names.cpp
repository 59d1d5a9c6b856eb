// Keeps pages and traces away from what a run reads, and from what it has yet to write.
module;
#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

module snug.commands;

namespace snug {
namespace {

namespace fs = std::filesystem;

/// Every file in a folder of text is data.
std::vector<fs::path> places_of(const config::Run& run) {
  std::vector<fs::path> places{run.file};
  for (const config::Source& source :
       {run.data.source, run.data.validation.value_or(config::Source{})}) {
    places.insert(places.end(), {source.inputs, source.targets});
    places.insert(places.end(), source.paths.begin(), source.paths.end());
  }
  if (const auto& folder = run.output.dir)
    places.insert(places.end(), {weights_in(*folder), metrics_in(*folder), record_in(*folder),
                                 snapshots_in(*folder), staging_in(*folder)});
  return places;
}

bool is_taken(const config::Run& run, const fs::path& file) {
  return (run.output.dir && is_within(resolved(*run.output.dir), file)) ||
         std::ranges::any_of(places_of(run),
                             [&](const fs::path& own) { return is_within(file, resolved(own)); });
}

}  // namespace

void require_nothing_replaced(const config::Run& run, const Recordings& files) {
  if (files.page && files.trace && resolved(*files.page) == resolved(*files.trace))
    throw InputError("--report and --trace name one file");
  for (const auto& file : {files.page, files.trace})
    if (file && is_taken(run, resolved(*file)))
      throw InputError(file->string() + " is among the run's own files; choose another name");
}

}  // namespace snug
