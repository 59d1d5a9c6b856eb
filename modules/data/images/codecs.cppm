// The library that has libjpeg-turbo and libpng. It is loaded only while pictures are decoded.
module;
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

module snug.images:codecs;

import snug.core;
import :orientation;

namespace snug::data {

class Codecs {
 public:
  /// Throws Error if the library cannot be loaded.
  Codecs();
  Codecs(const Codecs&) = delete;
  ~Codecs();

 private:
  friend class Decoder;
  struct Library;

  std::unique_ptr<Library> library_;
};

struct PictureHeader {
  Index height = 0;  ///< as it is stored
  Index width = 0;
  Orientation orientation;
  Bytes bytes = 0;  ///< what decoding takes, from the first row on
  /// "progressive JPEG" or "interlaced PNG", if most of it must be held at once.
  const char* held_whole = nullptr;
};

/// One picture's rows. It throws InputError, without the file's name, if the picture is broken.
class Decoder {
 public:
  Decoder(const Codecs& codecs, const std::filesystem::path& path);
  Decoder(const Decoder&) = delete;
  ~Decoder();

  const PictureHeader& header() const { return header_; }
  void read_row(std::span<std::uint8_t> rgb);

 private:
  struct State;

  std::unique_ptr<State> state_;
  PictureHeader header_;
};

}  // namespace snug::data
