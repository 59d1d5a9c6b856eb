// Transformers' ViTImageProcessor and ConvNextImageProcessor, with their defaults.
module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <format>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

module snug.images;

import snug.json;
import snug.textio;

namespace snug::data {
namespace {

using Setting = json::Field;
using Resize = ImageTransform::Resize;

/// Either the shortest edge, or the other two.
struct Size {
  Index height = 0;
  Index width = 0;
  Index shortest_edge = 0;
};

bool flag(const Setting& field, bool value) {
  field.read(value);
  return value;
}

Index side(const Setting& field) { return field.integer(1, longest_input_side); }

Size size_in(const Setting& field, bool number_is_square) {
  if (field.is(json::Kind::List)) {
    const std::vector<Setting> sides = field.items();
    if (sides.size() != 2) field.reject("must be a height and a width");
    return {side(sides[0]), side(sides[1])};
  }
  if (!field.is(json::Kind::Object))
    return number_is_square ? Size{side(field), side(field)} : Size{0, 0, side(field)};
  for (const std::string& key : field.keys())
    if (field[key] && key != "height" && key != "width" && key != "shortest_edge")
      field[key].reject("is not implemented; give height and width, or shortest_edge");
  if (field["shortest_edge"]) return {0, 0, side(field["shortest_edge"])};
  return {side(field["height"]), side(field["width"])};
}

bool is_convnext(const Setting& config, std::string_view model_type) {
  for (const char* key : {"image_processor_type", "feature_extractor_type"}) {
    if (!config[key]) continue;
    const std::string name = config[key].string();
    for (const std::string family : {"ViT", "ConvNext"})
      for (const char* end :
           {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"})
        if (name == family + end) return family == "ConvNext";
    config[key].reject(std::format(
        "is {}, but only ViTImageProcessor and ConvNextImageProcessor are implemented", name));
  }
  if (model_type != "vit" && model_type != "resnet")
    throw InputError(std::format(
        "it has no image_processor_type, and none is known for the model type \"{}\"", model_type));
  return model_type == "resnet";
}

Resample resample_in(const Setting& field) {
  constexpr std::array names{"nearest", "Lanczos", "bilinear", "bicubic", "box", "Hamming"};
  const Index number = field.integer(0, std::ssize(names) - 1);
  if (number == 1) return Resample::Lanczos;
  if (number == 2) return Resample::Bilinear;
  if (number == 3) return Resample::Bicubic;
  field.reject(
      std::format("is {} ({}), but only 1 (Lanczos), 2 (bilinear) and 3 (bicubic) are implemented",
                  number, names[number]));
}

void read_vit_size(const Setting& config, ImageTransform& transform) {
  const Size size = config["size"]
                        ? size_in(config["size"], flag(config["default_to_square"], true))
                        : Size{224, 224};
  transform.resize = size.shortest_edge > 0 ? Resize::ShortestEdge : Resize::Stretch;
  transform.shortest_edge = size.shortest_edge;
  transform.height = transform.resized_height = size.height;
  transform.width = transform.resized_width = size.width;
}

void read_convnext_size(const Setting& config, ImageTransform& transform) {
  constexpr Index stretched_from = 384;
  const Index edge = config["size"] ? size_in(config["size"], false).shortest_edge : stretched_from;
  if (edge == 0) config["size"].reject("must have a shortest_edge for ConvNextImageProcessor");
  transform.resample = Resample::Bicubic;
  transform.height = transform.width = transform.resized_height = transform.resized_width = edge;
  if (edge >= stretched_from) return;
  double fraction = 0.875;
  config["crop_pct"].read(fraction, json::Range{0.1, 1, "a number from 0.1 to 1"});
  transform.resize = Resize::ShortestEdge;
  transform.shortest_edge = static_cast<Index>(static_cast<double>(edge) / fraction);
}

void read_crop(const Setting& config, ImageTransform& transform) {
  const bool resizes = flag(config["do_resize"], true);
  if (!flag(config["do_center_crop"], false)) {
    if (transform.height == 0)
      config["size"].reject(
          "has a shortest_edge and no crop follows, so inputs would differ in size; give height "
          "and width, or set do_center_crop");
    if (!resizes) transform.resize = Resize::Require;
    return;
  }
  const Size crop = size_in(config["crop_size"], true);
  if (crop.height == 0) config["crop_size"].reject("must have a height and a width");
  const bool is_cropped = transform.resize == Resize::ShortestEdge && transform.height > 0;
  if (resizes && is_cropped && (crop.height != transform.height || crop.width != transform.width))
    config["crop_size"].reject("asks for a second crop after crop_pct's, which is not implemented");
  if (!resizes) transform.resize = Resize::Keep;
  transform.height = crop.height;
  transform.width = crop.width;
}

std::array<float, 3> per_channel(const Setting& field, const json::Range& range) {
  std::array values{0.5F, 0.5F, 0.5F};
  if (!field) return values;
  const std::vector<Setting> items = field.one_or_many();
  if (items.size() != 1 && items.size() != values.size()) field.reject("must have 1 or 3 numbers");
  for (std::size_t channel = 0; channel < values.size(); ++channel)
    values[channel] = static_cast<float>(items[channel % items.size()].number(range));
  return values;
}

void read_values(const Setting& config, ImageTransform& transform) {
  if (flag(config["do_rescale"], true))
    config["rescale_factor"].read(transform.rescale, json::positive);
  else
    transform.rescale = 1;
  const Setting mean = config["image_mean"];
  if (mean.is(json::Kind::List) && mean.items().size() == 1) transform.channels = 1;
  if (!flag(config["do_normalize"], true)) return;
  transform.mean = per_channel(mean, json::any_number);
  transform.deviation = per_channel(config["image_std"], json::positive);
}

ImageTransform transform_in(const Setting& config, std::string_view model_type) {
  ImageTransform transform;
  if (is_convnext(config, model_type))
    read_convnext_size(config, transform);
  else
    read_vit_size(config, transform);
  if (config["resample"]) transform.resample = resample_in(config["resample"]);
  if (flag(config["do_pad"], false)) config["do_pad"].reject("is not implemented");
  read_crop(config, transform);
  read_values(config, transform);
  return transform;
}

Setting document(const std::filesystem::path& file) {
  const std::string text = read_text(file, json::largest_document);
  return in_context(file.string(), [&] { return json::parse(text); });
}

}  // namespace

ImageTransform read_image_transform(const std::filesystem::path& folder,
                                    std::string_view model_type) {
  std::error_code absent;
  std::filesystem::path file = folder / "processor_config.json";
  const bool is_nested = std::filesystem::exists(file, absent) && document(file)["image_processor"];
  if (!is_nested) file = folder / "preprocessor_config.json";
  if (!std::filesystem::exists(file, absent))
    throw InputError(
        std::format("{} has no preprocessor_config.json, which says how the model takes pictures",
                    folder.string()));
  const Setting config = is_nested ? document(file)["image_processor"] : document(file);
  return in_context(file.string(), [&] { return transform_in(config, model_type); });
}

ImageTransform plain_transform(const Shape& input) {
  if (input.rank() != 3 || (input[0] != 1 && input[0] != 3) || std::min(input[1], input[2]) < 1 ||
      std::max(input[1], input[2]) > longest_input_side)
    throw InputError(std::format(
        "pictures need a model whose input is [1 or 3, height, width], with sides of at most {}, "
        "but this one's is {}",
        longest_input_side, to_string(input)));
  return {input[0], input[1], input[2], Resize::Stretch, input[1], input[2]};
}

}  // namespace snug::data
