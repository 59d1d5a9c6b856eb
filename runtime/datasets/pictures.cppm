// A run's folders of pictures.
module;
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

export module snug.datasets:pictures;

import snug.config;
import snug.images;
import snug.report;

export namespace snug {

/// What decoding may take in a process that has planned nothing yet.
Bytes room_for_decoding(const config::Run& run);

/// That of the model's folder, or else a plain one for its input.
data::ImageTransform image_transform_of(const config::Model& model);

/// Without `room` to decode in, only the targets can be read.
data::DatasetPtr pictures_of(const config::Run& run, const config::Source& source,
                             std::optional<Bytes> room, const Notice& notice);
data::Images pictures_to_predict(const config::Run& run, const std::filesystem::path& path,
                                 const Notice& notice);
/// Those of the training pictures.
std::vector<std::string> picture_labels(const config::Run& run);

}  // namespace snug
