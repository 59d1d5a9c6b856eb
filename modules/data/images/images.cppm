// Data sets of JPEG and PNG pictures. Each picture is decoded once, when the set is opened, and its
// resized pixels are kept in a temporary file.
module;
#include <filesystem>
#include <span>
#include <string>
#include <vector>

export module snug.images;

export import snug.dataset;
export import :options;
export import :transform;

export namespace snug::data {

struct Images {
  DatasetPtr dataset;
  std::vector<std::string> labels;
  /// Each sample's path. A byte that is no UTF-8 is written as in "\xE9".
  std::vector<std::string> files;
};

/// The classes that `open_images` would give. It decodes nothing, and does not call `left_out`.
std::vector<std::string> image_labels(std::span<const std::filesystem::path> folders,
                                      const ImageOptions& options);

/// Each of `folders` has a folder for each class. The target is one int32. Samples are in the order
/// of the folders, the classes' names and the paths. Throws InputError, naming them, for pictures
/// that are broken, too large, or need more than `most_memory`.
Images open_images(std::span<const std::filesystem::path> folders, const ImageOptions& options);

/// One picture, or all under a folder. Reading a sample leaves the target alone.
Images open_image_inputs(const std::filesystem::path& file_or_folder, const ImageOptions& options);

/// Whether it is a picture, or a folder whose first files are mostly pictures. Formats that are not
/// read count too, so that opening them says why not.
bool holds_images(const std::filesystem::path& path);

}  // namespace snug::data
