module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <format>
#include <span>
#include <string>
#include <string_view>
#include <utility>

module snug.images;

import :formats;

namespace snug::data {
namespace {

using namespace std::string_view_literals;
using Kind = PictureFormat::Kind;

/// A '?' stands for any byte.
constexpr auto other_signatures = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"????ftyphei", "HEIC"},
    {"????ftyphev", "HEIC"},
    {"????ftypmif1", "HEIF"},
    {"????ftypmsf1", "HEIF"},
    {"????ftypavi", "AVIF"},
    {"????ftypcrx", "camera raw"},
    {"RIFF????WEBP", "WebP"},
    {"GIF87a", "GIF"},
    {"GIF89a", "GIF"},
    {"BM????\0\0\0\0"sv, "BMP"},
    {"II*\0"sv, "TIFF or camera raw"},
    {"MM\0*"sv, "TIFF or camera raw"},
    {"II+\0"sv, "TIFF"},
    {"MM\0+"sv, "TIFF"},
    {"\xFF\x0A", "JPEG XL"},
    {"\0\0\0\x0CJXL "sv, "JPEG XL"},
    {"\0\0\0\x0CjP  "sv, "JPEG 2000"},
    {"8BPS\0"sv, "Photoshop"},
});

constexpr auto other_extensions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {".heic", "HEIC"},
    {".heif", "HEIF"},
    {".avif", "AVIF"},
    {".bmp", "BMP"},
    {".svg", "SVG"},
    {".pbm", "Netpbm"},
    {".pgm", "Netpbm"},
    {".ppm", "Netpbm"},
    {".tga", "TGA"},
    {".dcm", "DICOM"},
    {".exr", "OpenEXR"},
    {".orf", "camera raw"},
    {".raf", "camera raw"},
    {".rw2", "camera raw"},
});

bool matches(std::string_view start, std::string_view signature) {
  return std::ranges::equal(
      signature, start.substr(0, signature.size()),
      [](char wanted, char found) { return wanted == '?' || wanted == found; });
}

}  // namespace

PictureFormat format_of(const std::filesystem::path& path) {
  const File file = File::open(path);
  std::string start(std::min<Bytes>(file.size(), 12), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (start.starts_with("\xFF\xD8\xFF")) return {Kind::Jpeg, "JPEG"};
  if (start.starts_with("\x89PNG")) return {Kind::Png, "PNG"};
  for (const auto& [signature, name] : other_signatures)
    if (matches(start, signature)) return {Kind::Unsupported, name};

  const std::string extension = lower_case(path.extension());
  for (const char* known : {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png"})
    if (extension == known) return {Kind::Broken};
  for (const auto& [known, name] : other_extensions)
    if (extension == known) return {Kind::Unsupported, name};
  return {};
}

std::string why_not_read(const PictureFormat& format) {
  if (format.kind != Kind::Unsupported) return "no JPEG or PNG picture";
  return std::format("a picture in {} format, which must be converted to JPEG or PNG", format.name);
}

std::string lower_case(std::string text) {
  for (char& letter : text)
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  return text;
}

}  // namespace snug::data
