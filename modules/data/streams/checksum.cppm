module;
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

export module snug.streams:checksum;

export namespace snug::data {

/// zlib's CRC-32 of the bytes that gave `crc`, and then these.
std::uint32_t extend_crc(std::uint32_t crc, std::span<const std::byte> bytes);

/// Tells contents apart that differ by accident. Files store it, so it never changes: zlib's
/// CRC-32, and then its Adler-32.
class Checksum {
 public:
  void add(std::span<const std::byte> bytes);

  std::uint64_t value() const { return std::uint64_t{crc_} << 32 | adler_; }
  std::string text() const;

 private:
  std::uint32_t crc_ = 0;
  std::uint32_t adler_ = 1;
};

}  // namespace snug::data
