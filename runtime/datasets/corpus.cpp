module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <format>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <variant>
#include <vector>

module snug.datasets;

import snug.folders;
import :corpus;

namespace snug {
namespace {

namespace fs = std::filesystem;

/// A file's size and checksum, so that a copy or a hard link counts as the file.
using Identity = std::pair<std::uintmax_t, std::uint64_t>;

std::optional<Identity> identity_of(const fs::path& path) {
  if (std::error_code absent; !fs::is_regular_file(path, absent)) return std::nullopt;
  data::Checksum checksum;
  File::open(path).read_all([&](std::span<const std::byte> part) { checksum.add(part); });
  return Identity{fs::file_size(path), checksum.value()};
}

std::vector<std::string> validation_files(const config::Run& run, Omissions& omissions) {
  Places places = places_of(own_files(run));
  for (const fs::path& path : run.data.source.paths) places[resolved(path)] = "training data";
  return listed(*run.data.validation, places, omissions);
}

}  // namespace

OwnFiles own_files(const config::Run& run) {
  const auto* model = std::get_if<config::Transformer>(&run.model.family);
  return {run.file, model ? model->folder : std::nullopt, run.output.dir};
}

Places places_of(const OwnFiles& own) {
  Places places{{resolved(own.run_file), "the run file"}};
  if (own.model_folder) places[resolved(*own.model_folder)] = "the model folder";
  if (const auto& folder = own.output_folder) {
    places[resolved(*folder)] = "the output folder";
    // The folder may be the data's own.
    for (const fs::path& result : results_in(*folder))
      places[resolved(result)] = "the run's output";
  }
  return places;
}

std::optional<std::string> other_use_of(const fs::path& path, const Places& places) {
  if (const auto found = places.find(resolved(path)); found != places.end()) return found->second;
  if (is_output_folder(path)) return "another run's output folder";
  return std::nullopt;
}

std::optional<std::string> why_no_data(const fs::path& path, const Places& places,
                                       const data::EncodingName& encoding) {
  if (auto use = other_use_of(path, places)) return use;
  if (std::error_code absent;
      fs::is_regular_file(path, absent) && data::is_binary_file(path, encoding))
    return "a binary file";
  return std::nullopt;
}

void Omissions::add(const fs::path& path, const std::string& reason) {
  constexpr Index most_named = 10;
  if (count_++ < most_named) first_.push_back(std::format("{} ({})", path.string(), reason));
}

void Omissions::tell(const Notice& notice) const {
  for (const std::string& omission : first_) notice("left out of the data: " + omission);
  if (count_ > std::ssize(first_))
    notice(std::format("left out of the data: {} more", count_ - std::ssize(first_)));
}

std::vector<std::string> listed(const config::Source& source, const Places& places,
                                Omissions& omissions) {
  const auto exclusion = [&](const fs::path& path) -> std::optional<std::string> {
    if (auto reason = why_no_data(path, places, source.encoding)) return reason;
    if (source.has_rows() && is_documentation(path)) return "documentation";
    return std::nullopt;
  };
  return data::files_in(source.paths, exclusion, std::bind_front(&Omissions::add, &omissions));
}

data::RowSyntax syntax_of(const config::Source& source) {
  return {source.format == config::Source::Format::CsvRows, source.columns.separator};
}

std::vector<std::string> files_of(const config::Run& run, const config::Source& source,
                                  Omissions& omissions) {
  if (&source != &run.data.source) return validation_files(run, omissions);
  std::vector<std::string> files = listed(source, places_of(own_files(run)), omissions);
  if (!run.data.validation) return files;

  Omissions told_later;
  std::set<Identity> held;
  for (const std::string& file : validation_files(run, told_later))
    if (const auto identity = identity_of(file)) held.insert(*identity);
  const auto is_held = [&](const std::string& file) {
    std::error_code absent;
    const std::uintmax_t size = fs::file_size(file, absent);
    const auto alike = held.lower_bound({size, 0});
    return alike != held.end() && alike->first == size && held.contains(*identity_of(file));
  };
  const auto left_out = std::ranges::stable_partition(files, std::not_fn(is_held));
  if (left_out.size() == files.size()) return files;  // a score on the training data is wanted
  for (const std::string& file : left_out) omissions.add(file, "validation data");
  files.erase(left_out.begin(), left_out.end());
  return files;
}

std::vector<fs::path> paths_of(const config::Run& run, const config::Source& source,
                               Omissions& omissions) {
  const std::vector<std::string> files = files_of(run, source, omissions);
  return {files.begin(), files.end()};
}

}  // namespace snug
