module;
#include <zlib.h>

#include <array>
#include <cstddef>
#include <filesystem>
#include <format>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.streams;

namespace snug::data {
namespace {

// Without these, a small file could fill the disk.
constexpr Bytes any_ratio_up_to = 64 * mib;
constexpr Bytes most_ratio = 200;

}  // namespace

File open_unpacked(const std::filesystem::path& path) {
  File file = File::open(path);
  if (file.size() == 0) throw InputError(file.name() + " is empty");
  return unpacked(std::move(file));
}

File unpacked(File file) {
  refuse_columnar(file);
  std::array<std::byte, 2> magic{};
  if (file.size() < std::ssize(magic)) return file;
  file.read(0, magic);
  if (magic != std::array{std::byte{0x1F}, std::byte{0x8B}}) return file;

  const std::unique_ptr<gzFile_s, int (*)(gzFile)> packed(gzopen(file.name().c_str(), "rbe"),
                                                          gzclose);
  if (!packed) throw InputError("cannot open " + file.name());
  File copy = File::temporary(file.name());
  std::vector<std::byte> buffer(64 * kib);
  for (Bytes size = 0;;) {
    const int got = gzread(packed.get(), buffer.data(), static_cast<unsigned>(buffer.size()));
    int status = Z_OK;
    gzerror(packed.get(), &status);
    if (status != Z_OK)
      throw InputError(file.name() + (status == Z_BUF_ERROR
                                          ? " is truncated: its gzip stream ends early"
                                          : " is damaged: its gzip stream does not unpack"));
    if (got <= 0) break;
    size += got;
    if (size > any_ratio_up_to && size / most_ratio > gzoffset(packed.get()))
      throw InputError(std::format(
          "{} unpacks to more than {} times its size; if that is meant, unpack it with gunzip",
          file.name(), most_ratio));
    copy.append(std::span(buffer).first(got));
  }
  refuse_columnar(copy);
  return copy;
}

}  // namespace snug::data
