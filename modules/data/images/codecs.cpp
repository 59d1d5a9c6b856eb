module;
#include <dlfcn.h>

#include <boost/dll/shared_library.hpp>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <format>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include "snug_codecs.h"

module snug.images;

import :codecs;
import :formats;
import :orientation;

namespace snug::data {

struct Codecs::Library {
  boost::dll::shared_library file;
  const snug_codecs* codecs = nullptr;
};

Codecs::Codecs() : library_(std::make_unique<Library>()) {
  const std::filesystem::path file = install_prefix() / SNUG_CODECS_FOLDER / "images.so";
  std::error_code failed;
  if (!std::filesystem::exists(file, failed))
    throw Error("this install of Snug cannot read pictures: there is no " + file.string());
  library_->file.load(file, boost::dll::load_mode::rtld_now, failed);
  if (failed)  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc's is for each thread
    throw Error(std::format("cannot load the image codecs: {}", dlerror()));
  const char* const entry = "snug_codecs_entry";
  if (library_->file.has(entry))
    library_->codecs = library_->file.get<const snug_codecs*()>(entry)();
  if (library_->codecs == nullptr || library_->codecs->version != SNUG_CODECS_VERSION)
    throw Error(file.string() + " is from another version of Snug");
}

Codecs::~Codecs() = default;

struct Decoder::State {
  State(const snug_codec& calls, std::string_view format, const std::filesystem::path& path)
      : codec(calls), name(format), file(std::fopen(path.c_str(), "rbe")) {
    if (file == nullptr) throw InputError(std::generic_category().message(errno));
  }
  State(const State&) = delete;
  ~State() {
    codec.close(&picture);
    std::fclose(file);
  }

  void check(std::int32_t succeeded) const {
    if (succeeded == 0)
      throw InputError(std::format("a {} that cannot be decoded: {}", name, picture.fault));
  }

  const snug_codec& codec;
  std::string_view name;
  std::FILE* file;
  snug_picture picture{};
};

Decoder::Decoder(const Codecs& codecs, const std::filesystem::path& path) {
  const File file = File::open(path);
  const PictureFormat format = format_of(path);
  const bool is_jpeg = format.kind == PictureFormat::Kind::Jpeg;
  if (!is_jpeg && format.kind != PictureFormat::Kind::Png)
    throw InputError(file.size() == 0 ? "an empty file" : why_not_read(format));
  const snug_codecs& all = *codecs.library_->codecs;
  state_ = std::make_unique<State>(is_jpeg ? *all.jpeg : *all.png, format.name, path);
  snug_picture& picture = state_->picture;
  state_->check(state_->codec.open(&picture, state_->file));
  header_ = {picture.height, picture.width,
             is_jpeg ? jpeg_orientation(file) : png_orientation(file), picture.bytes};
  if (picture.needs_whole != 0)
    header_.held_whole = is_jpeg ? "progressive JPEG" : "interlaced PNG";
}

Decoder::~Decoder() = default;

void Decoder::read_row(std::span<std::uint8_t> rgb) {
  state_->check(state_->codec.read_row(&state_->picture, rgb.data()));
}

}  // namespace snug::data
