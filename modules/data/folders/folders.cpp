module;
#include <algorithm>
#include <array>
#include <filesystem>
#include <format>
#include <functional>
#include <iterator>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

module snug.folders;

import snug.streams;

namespace snug::data {
namespace {

namespace fs = std::filesystem;

class Walk {
 public:
  Walk(const Exclusion& exclusion, const OnLeftOut& left_out)
      : exclusion_(exclusion), left_out_(left_out) {}

  std::vector<std::string> files_under(const fs::path& root) && {
    folders_.insert(root);
    while (!folders_.empty() || !links_.empty()) {
      std::set<fs::path>& next = folders_.empty() ? links_ : folders_;
      enter(next.extract(next.begin()).value());
    }
    std::ranges::sort(files_);
    std::erase_if(files_, [&](const fs::path& file) { return is_read_anyway(file); });
    return std::move(files_);
  }

 private:
  /// Whether it is a link to a file in one of the folders.
  bool is_read_anyway(const fs::path& file) const {
    if (!fs::is_symlink(file)) return false;
    const fs::path target = fs::canonical(file);
    const bool is_read =
        entered_.contains(target.parent_path()) && !target.filename().string().starts_with('.');
    if (is_read) left_out_(file, "a link to a file that is read already");
    return is_read;
  }

  void enter(const fs::path& folder) try {
    if (!entered_.insert(fs::canonical(folder)).second) {
      left_out_(folder, "a link to a folder that is read already");
      return;
    }
    for (const fs::directory_entry& entry : fs::directory_iterator(folder))
      if (!entry.path().filename().string().starts_with('.')) visit(entry);
  } catch (const fs::filesystem_error& error) {
    throw InputError(std::format("cannot list {}: {}", folder.string(), error.code().message()));
  }

  void visit(const fs::directory_entry& entry) {
    std::error_code broken;
    const fs::file_status status = entry.status(broken);
    if (!fs::is_directory(status) && !fs::is_regular_file(status))
      left_out_(entry, broken ? "a link to nothing" : "no regular file");
    else if (const auto reason = exclusion_(entry))
      left_out_(entry, *reason);
    else if (fs::is_regular_file(status))
      files_.push_back(entry.path());
    else
      (entry.is_symlink() ? links_ : folders_).insert(entry.path());
  }

  const Exclusion& exclusion_;
  const OnLeftOut& left_out_;
  std::set<fs::path> folders_;
  std::set<fs::path> links_;  ///< these wait, so that a folder keeps its own place in the order
  std::set<fs::path> entered_;
  std::vector<std::string> files_;
};

/// "train" for "Train.csv", and for the hub's "train-00000-of-00002.jsonl".
std::string split_name(const std::string& name) {
  return likeness(standard_spelling(name.substr(0, std::min(name.find('.'), name.find("-0")))));
}

}  // namespace

std::vector<std::string> files_in(std::span<const fs::path> paths, const Exclusion& exclusion,
                                  const OnLeftOut& left_out) {
  std::vector<std::string> files;
  for (const fs::path& path : paths) {
    if (std::error_code absent; fs::is_directory(path, absent))
      std::ranges::move(Walk(exclusion, left_out).files_under(path), std::back_inserter(files));
    else
      files.push_back(path);
  }
  return files;
}

std::optional<std::pair<std::string, std::string>> splits_among(
    std::span<const std::string> names) {
  constexpr auto trained = std::to_array<std::string_view>({"train", "training"});
  constexpr auto held_out = std::to_array<std::string_view>(
      {"val", "valid", "validation", "test", "testing", "eval", "dev"});
  const auto first = std::ranges::find_first_of(names, trained, {}, split_name);
  const auto second = std::ranges::find_first_of(names, held_out, {}, split_name);
  if (first == names.end() || second == names.end()) return std::nullopt;
  return std::pair(*first, *second);
}

}  // namespace snug::data
