module;
#include <array>
#include <cstdint>
#include <filesystem>
#include <string_view>

export module snug.images:transform;

import snug.core;

export namespace snug::data {

/// Pillow's filters of these names.
enum class Resample : std::uint8_t { Bilinear, Bicubic, Lanczos };

/// Of a model's input, and of the size that a picture is resized to.
inline constexpr Index longest_input_side = 4096;

/// How a picture becomes a model's input: it is resized, cropped about its centre to `height` and
/// `width`, rescaled and normalised.
struct ImageTransform {
  enum class Resize : std::uint8_t {
    Stretch,       ///< to `resized_height` and `resized_width`
    ShortestEdge,  ///< in proportion, until the shorter side is `shortest_edge`
    Keep,
    Require,  ///< a picture must have the input's size already
  };

  Index channels = 3;  ///< RGB, or 1 for grey
  Index height = 0;
  Index width = 0;
  Resize resize = Resize::Stretch;
  Index resized_height = 0;
  Index resized_width = 0;
  Index shortest_edge = 0;
  Resample resample = Resample::Bilinear;
  double rescale = 1.0 / 255;
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> deviation{1, 1, 1};

  Shape shape() const { return {channels, height, width}; }
};

/// From the "image_processor" of a model folder's processor_config.json, or else from its
/// preprocessor_config.json. `model_type` gives the processor where the file names none. Throws
/// InputError if there is neither file, or for a setting that is not implemented.
ImageTransform read_image_transform(const std::filesystem::path& folder,
                                    std::string_view model_type);

/// For a model without such a file: stretched to `input`, which is [1 or 3, height, width], with
/// values from 0 to 1.
ImageTransform plain_transform(const Shape& input);

}  // namespace snug::data
