module;
#include <span>
#include <string>

module snug.images:store;

import snug.os;
import :options;
import :picture;

namespace snug::data {

/// Decodes every picture into a temporary file, one frame after another. Messages call that file
/// `name`. Throws InputError, once it has tried them all, if any could not be decoded.
File store_pictures(std::span<const std::string> files, const std::string& name, const Frame& frame,
                    const ImageOptions& options);

}  // namespace snug::data
