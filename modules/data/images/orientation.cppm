// Which way up a picture is meant to be seen.
module snug.images:orientation;

import snug.os;

namespace snug::data {

/// How the stored pixels lie against the upright picture.
struct Orientation {
  bool is_transposed = false;  ///< a stored row is a column
  bool mirrors_x = false;      ///< the upright picture's left comes last
  bool mirrors_y = false;      ///< its top comes last
};

/// From EXIF, or else from XMP. Metadata that is damaged counts as none, as it does in viewers.
Orientation jpeg_orientation(const File& file);
Orientation png_orientation(const File& file);

}  // namespace snug::data
