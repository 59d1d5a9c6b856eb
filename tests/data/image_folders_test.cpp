// Finding pictures and their classes.
#include <array>
#include <filesystem>
#include <format>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "images.hpp"

namespace snug::data {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

const char* const heic = "1234ftypheic";

class ImageFolders : public testing::Test {
 protected:
  ImageFolders() {
    options.left_out = [this](const fs::path& path, const std::string& reason) {
      left_out.push_back(path.filename().string() + ": " + reason);
    };
  }

  void add(std::initializer_list<const char*> names) const {
    for (const char* name : names) folder.write(name, picture());
  }

  /// Each sample, as in "cat/1.jpg 0".
  std::vector<std::string> samples(std::initializer_list<const char*> names = {""}) const {
    std::vector<fs::path> roots;
    for (const char* name : names) roots.push_back(folder / name);
    const Images images = open_images(roots, options);
    EXPECT_EQ(images.labels, image_labels(roots, options));
    std::vector<std::string> all;
    all.reserve(images.files.size());
    for (const std::string& file : images.files)
      all.push_back(std::format("{} {}", file.substr((folder / "").native().size()),
                                sample_of(*images.dataset, std::ssize(all), options).target));
    return all;
  }

  Workspace folder;
  ImageOptions options{plain_transform({3, 2, 2})};
  std::vector<std::string> left_out;
};

TEST_F(ImageFolders, ClassesAreTheTopFoldersInOrder) {
  add({"dog/b.JPG", "dog/a", "cat/2020/may/x.png", "cat/y.jpeg", "cat b/z.jpg"});
  EXPECT_THAT(samples(), ElementsAre("cat/2020/may/x.png 0", "cat/y.jpeg 0", "cat b/z.jpg 1",
                                     "dog/a 2", "dog/b.JPG 2"));
  EXPECT_THAT(left_out, ElementsAre());
}

TEST_F(ImageFolders, ClutterIsSilentAndOtherFilesAreNot) {
  add({"a/1.jpg", "b/2.jpg", "a/._1.jpg", "a/Thumbs.db", "__MACOSX/a/1.jpg", ".cache/3.jpg",
       "a/@eaDir/1.jpg", "out/4.jpg"});
  folder.write("README.md", "Pictures");
  folder.write("b/3.jpg", heic);
  options.exclusion = [](const fs::path& path) {
    return path.filename() == "out" ? std::optional<std::string>("the output") : std::nullopt;
  };
  EXPECT_THAT(samples(), ElementsAre("a/1.jpg 0", "b/2.jpg 1"));
  EXPECT_THAT(
      left_out,
      ElementsAre("out: the output", "README.md: no JPEG or PNG picture",
                  "3.jpg: a picture in HEIC format, which must be converted to JPEG or PNG"));
  folder.write("b/4.HEIC", heic);
  EXPECT_ERROR(samples(), "2 of the 3 pictures in");
}

TEST_F(ImageFolders, WrongLayoutsAreExplained) {
  EXPECT_ERROR(samples(), "has no JPEG or PNG picture");
  EXPECT_ERROR(samples({"absent"}), "absent does not exist");
  add({"flat/1.jpg", "loose/1.jpg", "loose/a/1.jpg", "loose/b/1.jpg", "one/a/1.jpg",
       "split/Train/a/1.jpg", "split/val/a/1.jpg", "empty/a/1.jpg", "empty/b/.keep"});
  EXPECT_ERROR(samples({"flat/1.jpg"}), "1.jpg is no folder");
  EXPECT_ERROR(samples({"flat"}), "flat has pictures but no folders");
  EXPECT_ERROR(samples({"loose"}), "loose/1.jpg lies in no class's folder");
  EXPECT_ERROR(samples({"one"}), "one/a is the only class");
  EXPECT_ERROR(samples({"split"}), "holds the splits Train and val, and not classes");
  EXPECT_ERROR(samples({"empty"}), "empty/b has no JPEG or PNG picture; add some");
}

TEST_F(ImageFolders, ATrainMayBeAClass) {
  add({"car/1.jpg", "train/1.jpg"});
  EXPECT_THAT(samples(), ElementsAre("car/1.jpg 0", "train/1.jpg 1"));
}

TEST_F(ImageFolders, KnownLabelsAreMatchedByName) {
  add({"cat/1.jpg", "dog/.keep"});
  options.known_labels = {"dog", "fox", "cat", "crane", "crane"};
  EXPECT_THAT(samples(), ElementsAre("cat/1.jpg 2"));
  EXPECT_THAT(left_out, ElementsAre("dog: a folder with no picture"));
  add({"crane/1.jpg"});
  EXPECT_ERROR(samples(), "several classes named \"crane\"");
  add({"Fox/1.jpg"});
  EXPECT_ERROR(samples(), "the model has no class \"Fox\"");
}

TEST_F(ImageFolders, SeveralFoldersShareTheirClassesInAnyNormalForm) {
  add({"mac/e\u0301/1.jpg", "mac/f/1.jpg", "linux/\u00e9/\xE9.jpg"});
  EXPECT_THAT(samples({"mac", "linux"}),
              ElementsAre("mac/f/1.jpg 0", "mac/e\u0301/1.jpg 1", "linux/\u00e9/\\xE9.jpg 1"));
  EXPECT_THAT(image_labels(std::array{folder / "mac"}, options), ElementsAre("f", "\u00e9"));
  add({"mac/caf\xE9/1.jpg"});
  EXPECT_ERROR(samples({"mac"}), "caf\\xE9 cannot be a class, since its name is no UTF-8");
}

TEST_F(ImageFolders, ALinkToAFolderIsAClass) {
  add({"photos/a/1.jpg", "elsewhere/2.jpg"});
  fs::create_directory_symlink(folder / "elsewhere", folder / "photos/b");
  fs::create_directory_symlink(folder / "photos", folder / "photos/a/loop");
  EXPECT_THAT(samples({"photos"}), ElementsAre("photos/a/1.jpg 0", "photos/b/2.jpg 1"));
}

TEST_F(ImageFolders, PicturesAreToldFromOtherData) {
  add({"photos/a/1.jpg", "notes/figure.png"});
  for (const char* name : {"photos/a/1.xml", "photos/a/1.AAE", "notes/1.md", "notes/2.md"})
    folder.write(name, "BMW's text");
  folder.write("phone/1.heic", heic);
  for (const char* name : {"photos", "photos/a/1.jpg", "phone"})
    EXPECT_TRUE(holds_images(folder / name)) << name;
  for (const char* name : {"notes", "notes/1.md", "absent"})
    EXPECT_FALSE(holds_images(folder / name)) << name;
}

}  // namespace
}  // namespace snug::data
