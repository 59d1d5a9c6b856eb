// A JPEG or PNG file.
#include <algorithm>
#include <span>
#include <string_view>

#include "targets.hpp"

import snug.images;

namespace snug::fuzz {

void image(std::string_view input) {
  data::ImageOptions options{.transform = data::plain_transform({3, 8, 8}),
                             .flips = true,
                             .crops = true,
                             .most_memory = 16 * mib};
  options.transform.resize = data::ImageTransform::Resize::ShortestEdge;
  options.transform.shortest_edge = 9;
  options.transform.resample = data::Resample::Bicubic;
  const data::Images images = data::open_image_inputs(file_of("picture", input), options);
  const data::Sample sample({{options.transform.shape()}, {{}, 1}});
  images.dataset->draw(0, RandomKey(input.size()), sample.input, sample.target);
  require(std::ranges::all_of(std::span(sample.input.floats(), sample.input.elements()),
                              [](float value) { return value >= 0 && value <= 1; }),
          "values are from 0 to 1");
}

}  // namespace snug::fuzz
