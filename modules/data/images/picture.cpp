module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <format>
#include <span>
#include <utility>
#include <vector>

module snug.images;

import :codecs;
import :orientation;
import :picture;
import :resize;

namespace snug::data {
namespace {

/// 16 pixels for 224, which are those that ImageNet's usual crop from 256 drops.
Index margin_for(Index side) { return (side + 7) / 14; }

/// The height and the width.
std::pair<Index, Index> resized(const ImageTransform& transform, Index height, Index width) {
  using Resize = ImageTransform::Resize;
  if (transform.resize == Resize::Stretch)
    return {transform.resized_height, transform.resized_width};
  if (transform.resize == Resize::ShortestEdge) {
    const Index shorter = std::min(height, width);
    return {transform.shortest_edge * height / shorter, transform.shortest_edge * width / shorter};
  }
  if (transform.resize == Resize::Require &&
      (height != transform.height || width != transform.width))
    throw InputError(
        std::format("{} x {} pixels, but the model takes {} x {} and do_resize is false", width,
                    height, transform.width, transform.height));
  return {height, width};
}

/// In place, by the weights of ITU-R BT.601 in Pillow's fixed point.
void to_grey(std::span<std::uint8_t> rgb) {
  for (std::size_t x = 0; x < rgb.size() / 3; ++x)
    rgb[x] = static_cast<std::uint8_t>(
        (rgb[3 * x] * 19595 + rgb[3 * x + 1] * 38470 + rgb[3 * x + 2] * 7471 + 32768) >> 16);
}

}  // namespace

Frame::Frame(const ImageTransform& transform, bool crops)
    : channels(transform.channels),
      margin_y(crops ? margin_for(transform.height) : 0),
      margin_x(crops ? margin_for(transform.width) : 0),
      height(transform.height + 2 * margin_y),
      width(transform.width + 2 * margin_x) {}

Picture::Side Picture::side_of(Axis axis, Index input, Index margin) {
  const Index start = ((axis.to - input) >> 1) - margin;  // the shift rounds down, as Python does
  const Index length = input + 2 * margin;
  axis.first = std::max<Index>(start, 0);
  axis.count = std::min(start + length, axis.to) - axis.first;
  // A crop that is larger than the picture is padded with black.
  const bool is_padded = axis.to < input;
  std::vector<Index> shown(length, -1);
  for (Index at = 0; at < length; ++at) {
    const Index place = start + at;
    if (is_padded && (place < 0 || place >= axis.to)) continue;
    const Index result =
        (place < axis.to ? std::abs(place) : 2 * (axis.to - 1) - place) - axis.first;
    shown[at] = axis.is_mirrored ? axis.count - 1 - result : result;
  }
  return {axis, std::move(shown)};
}

Picture::Picture(const Codecs& codecs, const std::filesystem::path& path,
                 const ImageTransform& transform, const Frame& frame)
    : decoder_(codecs, path), frame_(frame) {
  const auto [is_transposed, mirrors_x, mirrors_y] = header().orientation;
  const Index height = is_transposed ? header().width : header().height;
  const Index width = is_transposed ? header().height : header().width;
  if (height * width > most_picture_pixels || std::max(height, width) > longest_picture_side)
    throw InputError(std::format("{} x {} pixels, but the limits are {} megapixels and {} a side",
                                 width, height, most_picture_pixels / 1'000'000,
                                 longest_picture_side));
  const auto [to_height, to_width] = resized(transform, height, width);
  y_ = side_of({transform.resample, height, to_height, 0, 0, mirrors_y}, transform.height,
               frame.margin_y);
  x_ = side_of({transform.resample, width, to_width, 0, 0, mirrors_x}, transform.width,
               frame.margin_x);
  // The order of the axes shows in the rounding, and this is how Pillow chooses it.
  const bool is_y_first = height > 100 * width && to_height < height;
  plan_ = is_transposed ? ResizePlan{x_.axis, y_.axis, frame.channels, !is_y_first}
                        : ResizePlan{y_.axis, x_.axis, frame.channels, is_y_first};
}

Bytes Picture::bytes() const {
  return header().bytes + header().width * 3 + plan_.bytes() + frame_.bytes();
}

std::vector<std::uint8_t> Picture::decode() && {
  const Index channels = frame_.channels;
  Resizer resizer(plan_);
  std::vector<std::uint8_t> row(header().width * 3);
  for (Index y = 0; y < header().height; ++y) {
    decoder_.read_row(row);
    if (channels == 1) to_grey(row);
    resizer.add(std::span(row).first(header().width * channels));
  }

  Index step_y = plan_.across.count * channels;
  Index step_x = channels;
  if (header().orientation.is_transposed) std::swap(step_y, step_x);
  const std::span pixels = resizer.pixels();
  std::vector<std::uint8_t> kept(frame_.bytes());
  std::uint8_t* into = kept.data();
  for (Index channel = 0; channel < channels; ++channel)
    for (const Index y : y_.shown)
      for (const Index x : x_.shown)
        *into++ = y < 0 || x < 0 ? std::uint8_t{0} : pixels[y * step_y + x * step_x + channel];
  return kept;
}

}  // namespace snug::data
