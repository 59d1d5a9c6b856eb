module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <format>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.images;

import :folders;
import :picture;
import :store;

namespace snug::data {
namespace {

class Pictures final : public Dataset {
 public:
  Pictures(std::optional<File> store, Index count, std::vector<std::int32_t> classes,
           const Frame& frame, const ImageOptions& options)
      : store_(std::move(store)),
        count_(count),
        classes_(std::move(classes)),
        frame_(frame),
        shape_(options.transform.shape()),
        flips_(options.flips) {
    const ImageTransform& transform = options.transform;
    for (Index channel = 0; channel < frame.channels; ++channel)
      for (int level = 0; level < 256; ++level)
        values_[channel][level] =
            (static_cast<float>(level * transform.rescale) - transform.mean[channel]) /
            transform.deviation[channel];
  }

  Index size() const override { return count_; }

  void read(Index index, const TensorView& input, const TensorView& target) const override {
    fill(index, {frame_.margin_y, frame_.margin_x, false}, input, target);
  }

  void draw(Index index, RandomKey key, const TensorView& input,
            const TensorView& target) const override {
    const auto below = [&](const char* label, Index count) {
      return static_cast<Index>(key.fork(label).bits() % count);
    };
    fill(index,
         {below("top", 2 * frame_.margin_y + 1), below("left", 2 * frame_.margin_x + 1),
          flips_ && below("flip", 2) == 1},
         input, target);
  }

 private:
  struct Crop {
    Index top;
    Index left;
    bool is_flipped;
  };

  void fill(Index index, const Crop& crop, const TensorView& input,
            const TensorView& target) const {
    if (!classes_.empty()) *target.as<std::int32_t>() = classes_[index];
    if (!store_) return;
    if (input.elements() != shape_.elements())
      throw Error(std::format("a picture is {}, but was given room for {}", to_string(shape_),
                              to_string(input.shape)));
    const Index height = shape_[1];
    const Index width = shape_[2];
    std::array<std::uint8_t, 4 * longest_input_side> buffer;
    const Index most_rows = std::ssize(buffer) / frame_.width;
    float* into = input.floats();
    for (Index channel = 0; channel < frame_.channels; ++channel) {
      const Index first_row = (index * frame_.channels + channel) * frame_.height + crop.top;
      for (Index y = 0; y < height; ++y, into += width) {
        if (y % most_rows == 0)
          store_->read((first_row + y) * frame_.width,
                       std::as_writable_bytes(std::span(buffer).first(
                           std::min(most_rows, height - y) * frame_.width)));
        const std::uint8_t* row = &buffer[y % most_rows * frame_.width + crop.left];
        for (Index x = 0; x < width; ++x) into[x] = values_[channel][row[x]];
        if (crop.is_flipped) std::reverse(into, into + width);
      }
    }
  }

  std::optional<File> store_;
  Index count_;
  std::vector<std::int32_t> classes_;
  Frame frame_;
  Shape shape_;
  bool flips_;
  std::array<std::array<float, 256>, 3> values_{};  ///< of each channel's levels
};

Images open_listed(Listing listing, const std::filesystem::path& name,
                   const ImageOptions& options) {
  const Frame frame(options.transform, options.crops);
  std::optional<File> store;
  if (options.decodes) store = store_pictures(listing.files, name, frame, options);
  for (std::string& file : listing.files) file = printable(file);
  return {std::make_shared<Pictures>(std::move(store), std::ssize(listing.files),
                                     std::move(listing.classes), frame, options),
          std::move(listing.labels), std::move(listing.files)};
}

}  // namespace

std::vector<std::string> image_labels(std::span<const std::filesystem::path> folders,
                                      const ImageOptions& options) {
  ImageOptions quiet = options;
  quiet.left_out = nullptr;
  return list_classes(folders, quiet).labels;
}

Images open_images(std::span<const std::filesystem::path> folders, const ImageOptions& options) {
  if (folders.empty()) throw InputError("data.path names no folder");
  return open_listed(list_classes(folders, options), folders.front(), options);
}

Images open_image_inputs(const std::filesystem::path& file_or_folder, const ImageOptions& options) {
  return open_listed({list_pictures(file_or_folder, options), {}, options.known_labels},
                     file_or_folder, options);
}

}  // namespace snug::data
