module;
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

export module snug.images:options;

import snug.core;
import :transform;

export namespace snug::data {

/// A larger picture is refused from its header.
inline constexpr Index most_picture_pixels = 256'000'000;
inline constexpr Index longest_picture_side = 65'535;

struct ImageOptions {
  ImageTransform transform;
  /// What `Dataset::draw` does. `read` gives the same samples either way.
  bool flips = false;
  bool crops = false;
  /// The classes of a model that has some already. Folders are matched to them by name.
  std::vector<std::string> known_labels;
  /// What decoding may take, on all its threads together.
  std::optional<Bytes> most_memory;
  int threads = 1;
  bool decodes = true;  ///< if not, no picture is opened, and a sample gives only its target
  /// Why a file or folder is no part of the data, if it is none. It may be empty.
  std::function<std::optional<std::string>(const std::filesystem::path&)> exclusion;
  /// Is told of each file or folder that is passed over, and why. It may be empty.
  std::function<void(const std::filesystem::path&, const std::string& reason)> left_out;
};

}  // namespace snug::data
