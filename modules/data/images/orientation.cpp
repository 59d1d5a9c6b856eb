module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

module snug.images;

import :orientation;

namespace snug::data {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view exif_header = "Exif\0\0"sv;

/// A part of a file. What lies outside it reads as absent, or as 0.
struct Stretch {
  const File& file;
  Bytes begin;
  Bytes end;

  Bytes size() const { return end - begin; }
  Stretch part(Bytes offset, Bytes length) const {
    return {file, std::min(begin + offset, end), std::min(begin + offset + length, end)};
  }
  Stretch after(Bytes offset) const { return part(offset, size()); }
  std::string text(Bytes most) const {
    std::string bytes(std::min(most, size()), '\0');
    file.read(begin, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }
  bool starts_with(std::string_view start) const { return text(std::ssize(start)) == start; }
  Index number(Bytes offset, Bytes length, bool is_big_endian = true) const {
    std::string bytes = after(offset).text(length);
    if (std::ssize(bytes) < length) return 0;
    if (!is_big_endian) std::ranges::reverse(bytes);
    Index value = 0;
    for (const char byte : bytes) value = value * 256 + static_cast<unsigned char>(byte);
    return value;
  }
};

/// EXIF is a TIFF header and a directory of entries: a tag, a type, a count and a value.
std::optional<Index> orientation_in_exif(const Stretch& exif) {
  constexpr Index orientation_tag = 0x112;
  constexpr Index long_type = 4;
  constexpr Bytes entry_bytes = 12;
  const Stretch tiff = exif.after(exif.starts_with(exif_header) ? std::ssize(exif_header) : 0);
  const bool big = tiff.starts_with("MM");
  if (!big && !tiff.starts_with("II")) return std::nullopt;
  const Stretch directory = tiff.after(tiff.number(4, 4, big));
  const Stretch entries = directory.part(2, directory.number(0, 2, big) * entry_bytes);
  for (Bytes at = 0; at + entry_bytes <= entries.size(); at += entry_bytes)
    if (entries.number(at, 2, big) == orientation_tag)
      return entries.number(at + 8, entries.number(at + 2, 2, big) == long_type ? 4 : 2, big);
  return std::nullopt;
}

std::optional<Index> orientation_in_xmp(const Stretch& xmp) {
  const std::string text = xmp.text(64 * kib);
  for (const std::string_view key : {"tiff:Orientation=\""sv, "tiff:Orientation>"sv})
    if (const std::size_t at = text.find(key); at != std::string::npos)
      return text[at + key.size()] - '0';
  return std::nullopt;
}

struct Metadata {
  std::optional<Index> exif;
  std::optional<Index> xmp;

  Orientation orientation() const {
    constexpr std::array<Orientation, 8> by_number{{{false, false, false},
                                                    {false, true, false},
                                                    {false, true, true},
                                                    {false, false, true},
                                                    {true, false, false},
                                                    {true, true, false},
                                                    {true, true, true},
                                                    {true, false, true}}};
    const Index number = exif.value_or(xmp.value_or(1));
    return number >= 1 && number <= 8 ? by_number[number - 1] : Orientation{};
  }
};

}  // namespace

Orientation jpeg_orientation(const File& file) {
  constexpr Index first_with_length = 0xFFC0;
  constexpr Index start_of_scan = 0xFFDA;
  constexpr Index app1 = 0xFFE1;
  constexpr Index padding = 0xFFFF;
  const Stretch all{file, 0, file.size()};
  Metadata found;
  for (Bytes at = 2; at < all.size() && !found.exif;) {
    const Index marker = all.number(at, 2);
    if (marker == start_of_scan) break;
    if (marker < first_with_length || marker == padding) {
      ++at;
      continue;
    }
    const Bytes length = std::max<Bytes>(all.number(at + 2, 2), 2);
    const Stretch segment = all.part(at + 4, length - 2);
    if (marker == app1 && segment.starts_with(exif_header))
      found.exif = orientation_in_exif(segment);
    else if (marker == app1 && segment.starts_with("http://ns.adobe.com/xap/1.0/"))
      found.xmp = orientation_in_xmp(segment);
    at += 2 + length;
  }
  return found.orientation();
}

Orientation png_orientation(const File& file) {
  const Stretch all{file, 0, file.size()};
  Metadata found;
  // A chunk is a length, a type, its data and a checksum. These two may follow the pixels.
  for (Bytes at = 8; at < all.size() && !found.exif;) {
    const Stretch chunk = all.part(at + 8, all.number(at, 4));
    const std::string type = all.after(at + 4).text(4);
    if (type == "IEND") break;
    if (type == "eXIf")
      found.exif = orientation_in_exif(chunk);
    else if (type == "iTXt" && chunk.starts_with("XML:com.adobe.xmp"))
      found.xmp = orientation_in_xmp(chunk);
    at += 12 + chunk.size();
  }
  return found.orientation();
}

}  // namespace snug::data
