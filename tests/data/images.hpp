#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "expect_error.hpp"
#include "workspace.hpp"

import snug.images;

namespace snug::data {

inline std::filesystem::path image_fixture(std::string_view name) {
  return std::filesystem::path(SNUG_FIXTURES) / "images" / name;
}

inline std::string content_of(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline std::string picture(const std::string& name = "exif1.jpg") {
  return content_of(image_fixture("pictures/forms/" + name));
}

struct ImageSample {
  std::vector<float> input;
  std::int32_t target = -1;

  bool operator==(const ImageSample&) const = default;
};

/// With a key it is drawn, and otherwise read.
inline ImageSample sample_of(const Dataset& dataset, Index index, const ImageOptions& options,
                             std::optional<RandomKey> key = std::nullopt) {
  const Shape shape = options.transform.shape();
  ImageSample sample{std::vector<float>(shape.elements())};
  const TensorView input{reinterpret_cast<std::byte*>(sample.input.data()), shape};
  const TensorView target{reinterpret_cast<std::byte*>(&sample.target), {}, DType::I32};
  if (key)
    dataset.draw(index, *key, input, target);
  else
    dataset.read(index, input, target);
  return sample;
}

}  // namespace snug::data
