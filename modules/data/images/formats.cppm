// Which kind of picture a file is.
module;
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

module snug.images:formats;

namespace snug::data {

struct PictureFormat {
  enum class Kind : std::uint8_t {
    Jpeg,
    Png,
    Unsupported,  ///< a picture in the format `name`
    Broken,       ///< it has only the extension of a JPEG or PNG
    None,
  };

  Kind kind = Kind::None;
  std::string_view name;
};

/// Its first bytes decide, and its extension only where they say nothing. Throws InputError if it
/// cannot be read.
PictureFormat format_of(const std::filesystem::path& path);

/// For a file that is neither, as in "no JPEG or PNG picture".
std::string why_not_read(const PictureFormat& format);

/// Only its ASCII letters change.
std::string lower_case(std::string text);

}  // namespace snug::data
