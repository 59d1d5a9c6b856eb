// A folder for each class.
module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <format>
#include <functional>
#include <iterator>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

module snug.images;

import snug.streams;
import snug.folders;
import :folders;
import :formats;

namespace snug::data {
namespace {

namespace fs = std::filesystem;

struct ClassFolder {
  fs::path path;
  std::vector<std::string> pictures;
  std::vector<std::string> unsupported;
};

/// By label. macOS writes an accent apart from its letter, so labels are in NFC.
using ClassFolders = std::map<std::string, ClassFolder>;

/// Empty for a file that lies in `root` itself.
std::string top_folder(const fs::path& root, const std::string& file) {
  const std::size_t start = (root / "").native().size();
  const std::size_t end = file.find('/', start);
  return end == std::string::npos ? "" : file.substr(start, end - start);
}

void refuse_loose_pictures(const fs::path& root, const Contents& contents) {
  const std::string name = printable(root.native());
  if (contents.subfolders.empty()) {
    require_pictures(root, std::ssize(contents.pictures), contents.unsupported);
    throw InputError(std::format(
        "{} has pictures but no folders; put each class's pictures into a folder with its name",
        name));
  }
  const auto is_loose = [&](const std::string& file) { return top_folder(root, file).empty(); };
  if (const Index count = std::ranges::count_if(contents.pictures, is_loose); count > 0)
    throw InputError(std::format("{}{} lies in no class's folder; move it into one, or out of {}",
                                 printable(*std::ranges::find_if(contents.pictures, is_loose)),
                                 count > 1 ? std::format(", like {} more,", count - 1) : "", name));
}

void refuse_splits(const fs::path& root, const std::vector<std::string>& subfolders) {
  const auto splits = splits_among(subfolders);
  if (!splits) return;
  const auto& [training, other] = *splits;
  throw InputError(
      std::format("{} holds the splits {} and {}, and not classes; name {} as the data, and {} "
                  "for validation",
                  printable(root.native()), training, other, printable((root / training).native()),
                  printable((root / other).native())));
}

ClassFolders class_folders(const fs::path& root, const ImageOptions& options) {
  if (std::error_code absent; !fs::is_directory(root, absent))
    throw InputError(std::format("{} {}; pictures need a folder that has a folder for each class",
                                 printable(root.native()),
                                 fs::exists(root, absent) ? "is no folder" : "does not exist"));
  Contents contents = contents_of(root, options);
  refuse_splits(root, contents.subfolders);
  refuse_loose_pictures(root, contents);
  ClassFolders folders;
  for (const std::string& name : contents.subfolders) {
    if (valid_utf8_start(name) != name)
      throw InputError(std::format("{} cannot be a class, since its name is no UTF-8; rename it",
                                   printable((root / name).native())));
    folders.try_emplace(composed(name), ClassFolder{root / name});
  }
  for (std::string& file : contents.pictures) {
    ClassFolder& folder = folders.at(composed(top_folder(root, file)));
    folder.pictures.push_back(std::move(file));
  }
  for (const std::string& file : contents.unsupported)
    if (const std::string name = top_folder(root, file); !name.empty())
      folders.at(composed(name)).unsupported.push_back(file);
  return folders;
}

std::vector<std::string> labels_of(const std::vector<ClassFolders>& roots) {
  std::set<std::string> labels;
  for (const ClassFolders& folders : roots)
    for (const auto& [label, folder] : folders) labels.insert(label);
  if (labels.size() == 1)
    throw InputError(std::format(
        "{} is the only class, and there must be two or more; if it holds the classes' folders, "
        "name it as the data",
        printable(roots.front().begin()->second.path.native())));
  return {labels.begin(), labels.end()};
}

std::int32_t class_of(const std::string& label, const ClassFolder& folder,
                      const std::vector<std::string>& labels) {
  const auto found = std::ranges::find(labels, label);
  if (found == labels.end())
    throw InputError(std::format("{}: the model has no class \"{}\"; {}",
                                 printable(folder.path.native()), label, suggest(label, labels)));
  if (std::ranges::count(labels, label) > 1)
    throw InputError(std::format("{}: the model has several classes named \"{}\"",
                                 printable(folder.path.native()), label));
  return static_cast<std::int32_t>(found - labels.begin());
}

}  // namespace

Listing list_classes(std::span<const fs::path> folders, const ImageOptions& options) {
  const bool are_known = !options.known_labels.empty();
  std::vector<ClassFolders> roots;
  for (const fs::path& root : folders) roots.push_back(class_folders(root, options));
  Listing listing{{}, {}, are_known ? options.known_labels : labels_of(roots)};
  std::vector<std::string> labels;
  std::ranges::transform(listing.labels, std::back_inserter(labels),
                         [](const std::string& label) { return composed(printable(label)); });
  for (ClassFolders& root : roots)
    for (auto& [label, folder] : root) {
      if (folder.pictures.empty() && folder.unsupported.empty()) {
        if (!are_known)
          throw InputError(
              std::format("the class {} has no JPEG or PNG picture; add some, or remove the folder",
                          printable(folder.path.native())));
        if (options.left_out) options.left_out(folder.path, "a folder with no picture");
        continue;
      }
      require_pictures(folder.path, std::ssize(folder.pictures), folder.unsupported);
      listing.classes.insert(listing.classes.end(), folder.pictures.size(),
                             class_of(label, folder, labels));
      std::ranges::move(folder.pictures, std::back_inserter(listing.files));
    }
  if (listing.files.empty() && !folders.empty()) require_pictures(folders.front(), 0, {});
  return listing;
}

}  // namespace snug::data
