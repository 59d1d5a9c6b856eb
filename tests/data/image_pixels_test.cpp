// Decoding, resizing and augmenting.
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <format>
#include <set>
#include <string>
#include <vector>

#include "images.hpp"

namespace snug::data {
namespace {

using testing::AllOf;
using testing::HasSubstr;

void expect_recorded(const std::string& processor, const char* model_type, const char* pictures,
                     ImageOptions options = {}) {
  options.transform = read_image_transform(image_fixture(processor), model_type);
  const Images images = open_image_inputs(image_fixture(pictures), options);
  const std::string recorded = content_of(image_fixture(processor) / "expected.f32");
  std::vector<float> expected(options.transform.shape().elements());
  const std::size_t bytes = expected.size() * sizeof(float);
  ASSERT_EQ(recorded.size(), images.files.size() * bytes);
  for (Index index = 0; index < images.dataset->size(); ++index) {
    std::memcpy(expected.data(), &recorded[index * bytes], bytes);
    const ImageSample sample = sample_of(*images.dataset, index, options);
    EXPECT_THAT(sample.input, testing::Pointwise(testing::FloatEq(), expected))
        << processor << " " << images.files[index];
    EXPECT_EQ(sample.target, -1);
  }
}

TEST(ImagePixels, EveryFormGivesTransformersInput) {
  expect_recorded("convnext", "vit", "pictures");
}

TEST(ImagePixels, EveryProcessorGivesTransformersInput) {
  for (const char* processor : {"vit", "lanczos_crop", "padded"})
    expect_recorded(processor, "vit", "pictures/shapes");
}

TEST(ImagePixels, ThreadsAndAugmentationLeaveReadingAsItIs) {
  const ImageOptions options{.flips = true, .crops = true, .threads = 3};
  expect_recorded("convnext", "resnet", "pictures", options);
  expect_recorded("padded", "vit", "pictures/shapes", options);
}

TEST(ImagePixels, AGreyModelGetsTheLevelsOfAGreyPicture) {
  const auto file = image_fixture("pictures/forms/grey.JPG");
  const ImageOptions grey{plain_transform({1, 150, 200})};
  const ImageOptions colour{plain_transform({3, 150, 200})};
  std::vector<float> red = sample_of(*open_image_inputs(file, colour).dataset, 0, colour).input;
  red.resize(red.size() / 3);
  EXPECT_EQ(sample_of(*open_image_inputs(file, grey).dataset, 0, grey).input, red);
  EXPECT_LE(std::ranges::max(red), 1);
  EXPECT_ERROR(plain_transform({784}), "[1 or 3, height, width]");
}

/// Moved by `down` and `right`, with the edges reflected.
std::vector<float> shifted(const std::vector<float>& plain, int side, int down, int right,
                           bool flip) {
  const auto reflected = [&](int at) { return at < side ? std::max(at, -at) : 2 * side - 2 - at; };
  std::vector<float> moved;
  for (int y = 0; y < side; ++y)
    for (int x = 0; x < side; ++x)
      moved.push_back(
          plain[reflected(y + down) * side + reflected((flip ? side - 1 - x : x) + right)]);
  return moved;
}

TEST(ImageAugmentation, DrawsEveryFlipAndCropAndNothingElse) {
  const auto file = image_fixture("pictures/forms/exif7.jpg");
  for (const bool flips : {false, true})
    for (const bool crops : {false, true}) {
      const ImageOptions options{plain_transform({1, 10, 10}), flips, crops};
      const DatasetPtr dataset = open_image_inputs(file, options).dataset;
      const std::vector<float> plain = sample_of(*dataset, 0, options).input;
      const int reach = crops ? 1 : 0;
      std::set<std::vector<float>> possible;
      for (int down = -reach; down <= reach; ++down)
        for (int right = -reach; right <= reach; ++right)
          possible.insert(
              {shifted(plain, 10, down, right, false), shifted(plain, 10, down, right, flips)});
      std::set<std::vector<float>> drawn;
      for (int seed = 0; seed < 200; ++seed)
        drawn.insert(sample_of(*dataset, 0, options, RandomKey(seed)).input);
      EXPECT_EQ(drawn, possible) << flips << crops;
    }
}

TEST(ImageAugmentation, ASplitDrawsWhatTheWholeDoes) {
  const ImageOptions options{plain_transform({3, 16, 16}), true, true};
  const DatasetPtr all = open_image_inputs(image_fixture("pictures"), options).dataset;
  const Split split = Split::of(all->size(), 0.5, 1);
  for (Index index = 0; index < 5; ++index)
    EXPECT_EQ(sample_of(*split.training(all), index, options, RandomKey(index)),
              sample_of(*all, split.place_of_training(index), options, RandomKey(index)));
}

std::string refusal_of(const std::string& content, ImageOptions options = {}) {
  options.transform = plain_transform({3, 4, 4});
  return error_of([&] { open_image_inputs(Workspace().write("p.jpg", content), options); });
}

TEST(BrokenImages, APictureThatIsCutShortIsNamed) {
  for (const char* name :
       {"exif6.jpg", "progressive.jpg", "restarts.jpg", "alpha.png", "interlaced.png"}) {
    const std::string whole = picture(name);
    for (std::size_t size = 8; size + 16 < whole.size(); size += 23)
      EXPECT_THAT(refusal_of(whole.substr(0, size)),
                  AllOf(HasSubstr("p.jpg: a "), HasSubstr("the file is cut short")))
          << name << " " << size;
  }
}

TEST(BrokenImages, DamageIsNamed) {
  EXPECT_THAT(refusal_of(""), HasSubstr("p.jpg: an empty file"));
  EXPECT_THAT(refusal_of("<html>404</html>"), HasSubstr("p.jpg: no JPEG or PNG picture"));
  EXPECT_THAT(refusal_of("RIFF1234WEBPVP8 "), HasSubstr("p.jpg: a picture in WebP format"));
  std::string png = picture("alpha.png");
  png[png.size() / 2] ^= 1;
  EXPECT_THAT(refusal_of(png), HasSubstr("a PNG that cannot be decoded"));
  std::string jpeg = picture();
  EXPECT_THAT(refusal_of(jpeg.erase(jpeg.size() - 100, 98)), HasSubstr("premature end of data"));
}

TEST(BrokenImages, FlawsThatLoseNoPixelAreAccepted) {
  std::string jpeg = picture();
  EXPECT_EQ(refusal_of(jpeg.substr(0, jpeg.size() - 2)), "nothing was thrown");
  EXPECT_EQ(refusal_of(jpeg.insert(jpeg.find("\xFF\xDB"), "stray")), "nothing was thrown");
  const std::size_t directory = jpeg.find("Exif") + 10;
  EXPECT_EQ(refusal_of(jpeg.replace(directory, 4, "\xFF\xFF\xFF\xFF")), "nothing was thrown");
}

TEST(BrokenImages, AllAreNamedAtOnceInTheirOrder) {
  const Workspace folder;
  for (int number = 10; number < 40; ++number)
    folder.write(std::format("{}.jpg", number), number % 5 == 0 ? picture() : "");
  const ImageOptions options{.transform = plain_transform({3, 4, 4}), .threads = 4};
  EXPECT_THAT(error_of([&] { open_image_inputs(folder / "", options); }),
              testing::MatchesRegex("24 pictures cannot be used:\n[^\n]*/11.jpg: an empty file\n.*"
                                    "/34.jpg: an empty file\n  and 4 more"));
}

/// Only its header claims that size.
std::string progressive_of(int side) {
  std::string jpeg = picture("progressive.jpg");
  const std::string bytes{static_cast<char>(side >> 8), static_cast<char>(side)};
  return jpeg.replace(jpeg.find("\xFF\xC2") + 5, 4, bytes + bytes);
}

TEST(ImageMemory, TooLargeAPictureIsRefusedFromItsHeader) {
  EXPECT_THAT(refusal_of(progressive_of(16001)), HasSubstr("the limits are 256 megapixels"));
  EXPECT_THAT(refusal_of(progressive_of(7000), {.most_memory = 64 * mib}),
              AllOf(HasSubstr("this progressive JPEG of 7000 x 7000 pixels needs 14"),
                    HasSubstr("but 64.0 MiB is left")));
}

TEST(ImageMemory, TheBytesThatARefusalNamesAreEnough) {
  const std::string png = picture("interlaced.png");
  const std::string refusal = refusal_of(png, {.most_memory = 0});
  ASSERT_THAT(refusal, HasSubstr("this interlaced PNG of 19 x 13 pixels needs"));
  const Bytes needed = std::stoll(refusal.substr(refusal.rfind('(') + 1));
  EXPECT_EQ(refusal_of(png, {.most_memory = needed, .threads = 8}), "nothing was thrown");
  EXPECT_THAT(refusal_of(png, {.most_memory = needed - 1}), HasSubstr("raise the budget"));
}

TEST(ImageMemory, TheCodecsAreUnloadedOnceTheSetIsOpen) {
  const Images images = open_image_inputs(image_fixture("pictures"), {plain_transform({3, 4, 4})});
  EXPECT_THAT(content_of("/proc/self/maps"),
              AllOf(testing::Not(HasSubstr("libjpeg")), testing::Not(HasSubstr("libpng"))));
}

}  // namespace
}  // namespace snug::data
