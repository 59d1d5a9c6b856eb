// Reading preprocessor_config.json.
#include <string>

#include "images.hpp"

namespace snug::data {
namespace {

ImageTransform transform_of(const std::string& config, const char* model_type = "vit") {
  return read_image_transform(Workspace().write("preprocessor_config.json", config).parent_path(),
                              model_type);
}

TEST(ImageProcessor, TheModelTypeGivesTheDefaults) {
  EXPECT_EQ(transform_of("{}").shape(), (Shape{3, 224, 224}));
  const ImageTransform large = transform_of("{}", "resnet");
  EXPECT_EQ(large.shape(), (Shape{3, 384, 384}));
  EXPECT_EQ(large.resize, ImageTransform::Resize::Stretch);
  EXPECT_EQ(large.resample, Resample::Bicubic);
  EXPECT_EQ(transform_of(R"({"size": 224, "crop_pct": 0.95})", "resnet").shortest_edge, 235);
  EXPECT_EQ(transform_of(R"({"size": [4, 6], "image_mean": [0.1], "image_std": [2]})").shape(),
            (Shape{1, 4, 6}));
}

TEST(ImageProcessor, AProcessorsFileComesFirst) {
  const Workspace folder;
  EXPECT_ERROR(read_image_transform(folder / "", "vit"), "has no preprocessor_config.json");
  folder.write("preprocessor_config.json", R"({"size": 5})");
  folder.write("processor_config.json", "{}");
  EXPECT_EQ(read_image_transform(folder / "", "vit").height, 5);
  folder.write("processor_config.json", R"({"image_processor": {"size": 6}})");
  EXPECT_EQ(read_image_transform(folder / "", "vit").height, 6);
}

TEST(ImageProcessor, WhatIsNotImplementedIsRefusedByName) {
  EXPECT_ERROR(transform_of(R"({"image_processor_type": "CLIPImageProcessor"})"),
               "preprocessor_config.json: image_processor_type is CLIPImageProcessor, but only");
  EXPECT_ERROR(transform_of("{}", "swin"), "none is known for the model type \"swin\"");
  EXPECT_ERROR(transform_of(R"({"resample": 0})"), "resample is 0 (nearest), but only");
  EXPECT_ERROR(transform_of(R"({"do_pad": true})"), "do_pad is not implemented");
  EXPECT_ERROR(transform_of(R"({"size": {"shortest_edge": 4, "longest_edge": 8}})"),
               "size.longest_edge is not implemented");
  EXPECT_ERROR(transform_of(R"({"size": {"shortest_edge": 4}})"), "inputs would differ in size");
  EXPECT_ERROR(transform_of(R"({"size": [4, 4]})", "resnet"), "size must have a shortest_edge");
  EXPECT_ERROR(transform_of(R"({"size": 8, "do_center_crop": true, "crop_size": 4})", "resnet"),
               "crop_size asks for a second crop");
  EXPECT_ERROR(transform_of(R"({"image_std": [1, 0, 1]})"), "above 0");
  EXPECT_ERROR(transform_of(R"({"image_mean": [0, null, 0]})"), "image_mean[1]");
  EXPECT_ERROR(transform_of(R"({"image_mean": [0, 0]})"), "image_mean must have 1 or 3 numbers");
}

TEST(ImageProcessor, WithoutResizingAPictureMustFit) {
  const ImageOptions options{transform_of(R"({"do_resize": false, "size": [13, 19]})")};
  EXPECT_NO_THROW(open_image_inputs(image_fixture("pictures/forms/exif1.jpg"), options));
  EXPECT_ERROR(open_image_inputs(image_fixture("pictures/forms/exif6.jpg"), options),
               "13 x 19 pixels, but the model takes 19 x 13");
}

}  // namespace
}  // namespace snug::data
