// Finding pictures, and their classes.
module;
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

module snug.images:folders;

import snug.core;
import :options;

namespace snug::data {

/// What is under a folder.
struct Contents {
  std::vector<std::string> pictures;
  std::vector<std::string> unsupported;  ///< pictures in other formats, which are left out
  std::vector<std::string> subfolders;   ///< the names of those right under it
};

/// Its lists are in the order of the paths' NFC forms, which is the same on every file system.
Contents contents_of(const std::filesystem::path& folder, const ImageOptions& options);

/// Throws InputError if there are none, or if most are in formats that are not read.
void require_pictures(const std::filesystem::path& folder, Index pictures,
                      std::span<const std::string> unsupported);

/// The file itself, or all pictures under a folder.
std::vector<std::string> list_pictures(const std::filesystem::path& path,
                                       const ImageOptions& options);

struct Listing {
  std::vector<std::string> files;
  std::vector<std::int32_t> classes;
  std::vector<std::string> labels;
};

Listing list_classes(std::span<const std::filesystem::path> folders, const ImageOptions& options);

/// With each byte that is no UTF-8 written as in "\xE9".
std::string printable(std::string_view name);

}  // namespace snug::data
