module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

module snug.images;

import snug.folders;
import snug.streams;
import :folders;
import :formats;

namespace snug::data {
namespace {

namespace fs = std::filesystem;
using Kind = PictureFormat::Kind;

/// What systems and archivers leave in folders. Some of it holds thumbnails.
bool is_clutter(const fs::path& path) {
  constexpr auto names = std::to_array<std::string_view>(
      {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"});
  const std::string name = lower_case(path.filename());
  return name.starts_with('.') || std::ranges::count(names, name) > 0;
}

/// What phones, editors and labelling tools save beside each picture.
bool is_sidecar(const fs::path& path) {
  constexpr auto extensions =
      std::to_array<std::string_view>({".aae", ".json", ".mov", ".mp4", ".xml", ".xmp"});
  return std::ranges::count(extensions, lower_case(path.extension())) > 0;
}

void sort_by_nfc(std::vector<std::string>& names) {
  const auto key = [](const std::string& name) { return composed(printable(name)); };
  // Most lists are in that order already, and a key takes an allocation.
  if (!std::ranges::is_sorted(names, {}, key)) std::ranges::stable_sort(names, {}, key);
}

bool is_picture(const fs::path& file) try {
  return format_of(file).kind != Kind::None;
} catch (const InputError&) {
  return false;
}

}  // namespace

std::string printable(std::string_view name) {
  std::string text;
  while (!name.empty()) {
    const std::string_view valid = valid_utf8_start(name);
    text += valid.empty() ? std::format("\\x{:02X}", static_cast<unsigned char>(name.front()))
                          : std::string(valid);
    name.remove_prefix(std::max<std::size_t>(valid.size(), 1));
  }
  return text;
}

Contents contents_of(const fs::path& folder, const ImageOptions& options) {
  Contents contents;
  const OnLeftOut left_out = [&](const fs::path& path, const std::string& reason) {
    if (options.left_out && !is_clutter(path)) options.left_out(path, reason);
  };
  const Exclusion exclusion = [&](const fs::path& path) -> std::optional<std::string> {
    if (is_clutter(path)) return "clutter";
    if (auto reason = options.exclusion ? options.exclusion(path) : std::nullopt) return reason;
    if (path == folder / path.filename() && fs::is_directory(path))
      contents.subfolders.push_back(path.filename());
    return std::nullopt;
  };
  contents.pictures = files_in({&folder, 1}, exclusion, left_out);
  std::erase_if(contents.pictures, [&](const std::string& file) {
    const PictureFormat format = format_of(file);
    if (format.kind != Kind::Unsupported && format.kind != Kind::None) return false;
    if (format.kind == Kind::Unsupported) contents.unsupported.push_back(file);
    left_out(file, why_not_read(format));
    return true;
  });
  std::ranges::sort(contents.subfolders);
  for (auto* names : {&contents.pictures, &contents.unsupported, &contents.subfolders})
    sort_by_nfc(*names);
  return contents;
}

void require_pictures(const fs::path& folder, Index pictures,
                      std::span<const std::string> unsupported) {
  const Index others = std::ssize(unsupported);
  if (others > pictures)
    throw InputError(std::format("{} of the {} pictures in {} cannot be read: {} is {}", others,
                                 others + pictures, printable(folder.native()),
                                 printable(unsupported.front()),
                                 why_not_read(format_of(unsupported.front()))));
  if (pictures == 0) throw InputError(printable(folder.native()) + " has no JPEG or PNG picture");
}

std::vector<std::string> list_pictures(const fs::path& path, const ImageOptions& options) {
  if (std::error_code absent; !fs::is_directory(path, absent)) return {File::open(path).name()};
  Contents contents = contents_of(path, options);
  require_pictures(path, std::ssize(contents.pictures), contents.unsupported);
  return std::move(contents.pictures);
}

bool holds_images(const fs::path& path) {
  constexpr Index most_files = 200;
  constexpr Index most_entries = 10'000;
  std::error_code failed;
  if (!fs::is_directory(path, failed)) return fs::is_regular_file(path, failed) && is_picture(path);
  Index files = 0;
  Index pictures = 0;
  fs::recursive_directory_iterator entry(path,
                                         fs::directory_options::follow_directory_symlink |
                                             fs::directory_options::skip_permission_denied,
                                         failed);
  for (Index seen = 0;
       !failed && entry != fs::end(entry) && files < most_files && seen < most_entries;
       entry.increment(failed), ++seen) {
    if (std::error_code broken; is_clutter(*entry)) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(broken) && !is_sidecar(*entry)) {
      ++files;
      pictures += is_picture(*entry) ? 1 : 0;
    }
  }
  return pictures > 0 && 2 * pictures >= files;
}

}  // namespace snug::data
