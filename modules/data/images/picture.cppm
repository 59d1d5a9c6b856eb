// From a file to the 8-bit pixels that are kept of it.
module;
#include <cstdint>
#include <filesystem>
#include <vector>

module snug.images:picture;

import snug.core;
import :codecs;
import :resize;
import :transform;

namespace snug::data {

/// What is kept: the model's input and a margin all round it, one channel after another. The margin
/// is for random crops. Where the resized picture ends within it, its edge is reflected.
struct Frame {
  Frame(const ImageTransform& transform, bool crops);

  Index channels;
  Index margin_y;
  Index margin_x;
  Index height;  ///< with the margins
  Index width;

  Bytes bytes() const { return channels * height * width; }
};

/// It throws InputError, without the file's name, for a picture that is broken or too large.
class Picture {
 public:
  /// Reads only the header.
  Picture(const Codecs& codecs, const std::filesystem::path& path, const ImageTransform& transform,
          const Frame& frame);

  const PictureHeader& header() const { return decoder_.header(); }
  /// The most memory that `decode` takes.
  Bytes bytes() const;
  std::vector<std::uint8_t> decode() &&;

 private:
  /// One side of the upright picture.
  struct Side {
    Axis axis;
    /// For each pixel of the frame, the result of the axis that it shows, or -1 for black.
    std::vector<Index> shown;
  };

  static Side side_of(Axis axis, Index input, Index margin);

  Decoder decoder_;
  Frame frame_;
  Side y_{};
  Side x_{};
  ResizePlan plan_{};
};

}  // namespace snug::data
